'use strict';
// What the page of --explain shows in Chromium.
// Usage: node page_test.js TICKLOOP_JS
const assert = require('assert');
const { spawnSync } = require('child_process');
const fs = require('fs');
const os = require('os');
const path = require('path');

if (spawnSync('chromium', ['--version']).status !== 0) process.exit(77);
const { test } = require('node:test');

const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'tickloop-'));
process.on('exit', () => fs.rmSync(folder, { recursive: true, maxRetries: 5 }));

// Runs in Chromium. Steps through the framed page, or through the end of a long one, and notes what is there.
function look() {
  const { document: page, innerHeight, innerWidth } = frames[0];
  const all = (selector) => [...page.querySelectorAll(selector)];
  const linesWith = (name) => all(`#source .${name}`).map((row) => Number(row.dataset.line));
  const isInView = (node) => {
    const [own, outer] = [node, node.closest('#source, #queues, #output, main')].map((each) => each.getBoundingClientRect());
    // The newest output may have more lines than there is room for.
    return (own.top >= outer.top - 1 || node.closest('#output') !== null) && own.bottom <= Math.min(outer.bottom, innerHeight) + 1 && own.right <= innerWidth;
  };
  const steps = [];
  page.querySelector('#last').click();
  for (let left = Math.min(Number(page.querySelector('#slider').max) + 1, 150); left > 0; left--) {
    steps.unshift({
      why: page.querySelector('#why').textContent,
      caption: page.querySelector('#caption').textContent,
      chosen: page.querySelector('.chosen ol')?.dataset.queue,
      starving: all('#queues .starving').map((item) => item.textContent),
      microtasks: all('[data-queue=microtasks] li').length,
      lines: { running: linesWith('running'), starving: linesWith('starving'), error: linesWith('error') },
      fits: all('nav > *, #why, #source .running, #queues li, #output span:last-child').every(isInView),
    });
    page.querySelector('#back').click();
  }
  document.body.textContent = encodeURIComponent(JSON.stringify(steps));
}

function stepsOf(source, { profile = 'node', width = 1280, height = 720 } = {}) {
  const [script, page, frame] = ['gr\u00fc\u00dfe.js', 'page.html', 'frame.html'].map((name) => path.join(folder, name));
  fs.writeFileSync(script, source);
  spawnSync(process.argv[2], ['--profile', profile, '--explain', page, script], { timeout: 60000 });
  fs.writeFileSync(frame, `<script>${look}</script><iframe src="page.html" width="${width}" height="${height}" onload="look()"></iframe>`);
  const options = ['--headless', '--no-sandbox', '--allow-file-access-from-files', '--disable-background-networking', '--no-proxy-server', '--host-resolver-rules=MAP * ~NOTFOUND'];
  const { stdout } = spawnSync('chromium', [...options, `--user-data-dir=${folder}/profile`, '--dump-dom', frame], { encoding: 'utf8', timeout: 100000 });
  return JSON.parse(decodeURIComponent(/<body>(.*)<\/body>/s.exec(stdout)[1]));
}

const PUZZLE = `setTimeout(() => console.log('late'), 10);
setTimeout(() => console.log('soon'));
setImmediate(() => { for (let n = 0; n < 20; n++) console.log(n); });
Promise.resolve().then(() => process.nextTick(() => {})).then(() => {});
${'\n'.repeat(60)}(async () => {
  await new Promise((resolve) => setTimeout(resolve, 20));
  null.x;
})();`;

test('each callback has its reason, an await its line, and an error its mark', () => {
  const steps = stepsOf(PUZZLE);
  const reasonOf = (caption) => steps.find((step) => step.caption.startsWith(caption));
  assert(steps.every((step) => step.why !== '' && step.fits));
  assert(steps.some((step) => step.why === 'The microtask queue is emptied before nextTick is looked at again.'));
  assert.match(reasonOf('setTimeout from line 2').why, /before the immediate.*a race/);
  assert.strictEqual(reasonOf('setImmediate').why, 'The timer is not due until 10 ms, so the immediate goes first.');
  assert.strictEqual(reasonOf('setImmediate').chosen, 'immediates');
  assert.deepStrictEqual(steps.filter((step) => step.caption === 'await from line 66').flatMap((step) => step.lines.running), [66, 67]);
  assert.match(steps.at(-1).why, /^Uncaught \(in promise\) TypeError/);
  assert.deepStrictEqual(steps.at(-1).lines.error, [67]);
});

test('the controls, the running line and what waits fit a phone', () => {
  assert.deepStrictEqual(stepsOf(PUZZLE, { width: 375, height: 640 }).filter((step) => !step.fits), []);
});

test('an endless chain shows the timer starving, and the line that starves it', () => {
  const source = 'setTimeout(() => {}, 100);\nfunction spin() {\n  Promise.resolve().then(spin);\n}\nspin();';
  for (const step of stepsOf(source, { profile: 'browser' })) {
    assert.match(step.why, /^Line 3 keeps queueing microtasks, so the setTimeout from line 1 is starving/);
    assert.deepStrictEqual([step.starving.length, step.lines.starving, step.microtasks > 0], [1, [3], true]);
  }
});
