'use strict';
// What a user of tickloop-js sees.
// Usage: node scripts_test.js TICKLOOP_JS
const assert = require('assert');
const { execFile, spawnSync } = require('child_process');
const fs = require('fs');
const http = require('http');
const os = require('os');
const path = require('path');
const { test } = require('node:test');

const program = path.resolve(process.argv[2]);
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'tickloop-'));
process.on('exit', () => fs.rmSync(folder, { recursive: true }));

function run(source, ...options) {
  fs.writeFileSync(path.join(folder, 'main.js'), source);
  return spawnSync(program, [...options, 'main.js'], { cwd: folder, encoding: 'utf8', timeout: 60000 });
}

function expectOutput(source, lines, ...options) {
  const { status, stdout, stderr } = run(source, ...options);
  assert.deepStrictEqual({ status, stderr, stdout }, { status: 0, stderr: '', stdout: lines.map((line) => `${line}\n`).join('') });
}

function expectFailure(source, pattern, ...options) {
  const { status, stderr } = run(source, ...options);
  assert.match(stderr, pattern);
  assert.strictEqual(status, 1);
}

function explain(source, ...options) {
  const { status } = run(source, '--explain', 'page.html', ...options);
  const page = fs.readFileSync(path.join(folder, 'page.html'), 'utf8');
  return { status, page, ...JSON.parse(/type="application\/json">(.*?)<\/script>/s.exec(page)[1]) };
}

test('prints what Node prints', () => {
  const source = `
    console.log('%s=%d', 'a', 1, { b: [1, 'two', null], m: new Map([[1, {}]]) }, -0, 5n, Promise.resolve(3));
    const timer = setTimeout((word) => console.log(word, timer.hasRef()), 1, 'é😀');
    require('timers/promises').setTimeout(20, 'slept').then(async (word) => {
      const content = await require('node:fs/promises').readFile(__filename);
      console.log(word, content.length, content.toString().length);
      require('fs').readFile('absent', (error) => { console.log(error.code); timer.refresh(); });
    });
    process.once('beforeExit', () => setImmediate(console.log, 'immediate'));
    process.on('exit', (code) => console.log('exit', code));`;
  const { stdout } = run(source);
  assert.strictEqual(stdout, spawnSync(process.execPath, ['main.js'], { cwd: folder, encoding: 'utf8', env: {} }).stdout);
  assert.match(stdout, /ENOENT\né😀 true\nimmediate\nexit 0\n$/);
});

test('a rejection that is handled in its own checkpoint is not reported', () => {
  for (const profile of ['node', 'browser']) {
    expectOutput(`
      process.on('unhandledRejection', (reason) => console.log('unhandled', reason));
      process.on('rejectionHandled', () => console.log('handled late'));
      const [soon, late] = [Promise.reject(1), Promise.reject(2)];
      Promise.resolve().then(() => {}).then(() => soon.catch(() => {}));
      setTimeout(() => late.catch(() => {}), 20);`, ['unhandled 2', 'handled late'], '--profile', profile, '--clock', 'simulated');
  }
});

test('a script can end while every kind of work is out', () => {
  const work = `
    const never = () => console.log('ran');
    for (let n = 0; n < 100; n++) require('fs').readFile(__filename, never);
    setTimeout(never, 1); setInterval(never, 1); setImmediate(never); queueMicrotask(never); process.nextTick(never);
    requestAnimationFrame(never); requestIdleCallback(never); scheduler.postTask(never, { delay: 5 }); scheduler.yield().then(never);
    new MutationObserver(never).observe(document.body, { attributes: true }); document.body.id = 'x';
    addEventListener('click', never); userClick(document.body); Promise.reject(1);`;
  expectOutput(`${work} try { process.exit(); } finally { never(); }`, []);
  expectFailure(`${work} throw 5;`, /Uncaught 5\n$/, '--monitor');
});

test('an error names its line', () => {
  expectFailure('\nlet x = ;', /^main.js:2\n {4}let x = ;\nUncaught SyntaxError/);
  expectFailure('setTimeout(() => {\n  null.x;\n});', /^main.js:2\n.*\nUncaught TypeError/);
  expectFailure('\n\nPromise.reject(7);', /^main.js:3\n.*\nUncaught \(in promise\) 7/, '--profile', 'browser');
  expectFailure("\nrequire('http');", /^main.js:2\n.*\n.*'http' is not available/);
  expectFailure("require('fs').writeFile();", /fs.writeFile is not available/);
  expectFailure('const f = () => 1 + f();\nf();', /too much recursion/);
  assert.strictEqual(run('process.exitCode = 3;').status, 3);
});

test("a page's handlers and elements behave as a browser's", () => {
  expectOutput(`
    onerror = (message, file, line) => console.log('error', line);
    onload = () => console.log('load');
    const button = document.body.appendChild(document.createElement('BUTTON'));
    new MutationObserver((records) => console.log(records[0].attributeName)).observe(button, { attributes: true });
    button.setAttribute('ID', 'b');
    document.getElementById('b').onclick = () => { console.log('click'); button.click(); };
    document.querySelector('Button').click();
    setTimeout(console.log('now'));
    button.hidden = true;`, ['click', 'now', 'error 10', 'id', 'load'], '--profile', 'browser');
});

test('the end of a script is as in Node', () => {
  expectOutput(`
    process.on('exit', async () => console.log(await 'bye'));
    process.on('uncaughtException', (error) => console.log(error.code));
    Promise.reject();`, ['ERR_UNHANDLED_REJECTION', 'bye']);
});

test('a file may be saved in any usual way', () => {
  expectOutput('\uFEFF#!/usr/bin/env node\r\nconsole.log(1)\r\n', ['1']);
  expectFailure(Buffer.from('\uFEFFconsole.log(1)', 'utf16le'), /UTF-16/);
});

test('a busy wait ends on the simulated clock', () => {
  expectOutput('for (const end = Date.now() + 50; Date.now() < end;); setTimeout(() => console.log(Math.floor(performance.now() / 1e4)), 36e5);',
    ['360'], '--clock', 'simulated');
  expectOutput('let done; setTimeout(() => { done = true; }, 10); (function poll() { done || setImmediate(poll); })();', [], '--clock', 'simulated');
});

test('the monitor names the line of a promise chain', () => {
  assert.match(run('setTimeout(() => {}, 1); for (const end = Date.now() + 300; Date.now() < end;);', '--monitor').stderr, /timer set at main.js:1/);
  const chain = 'setTimeout(() => {}, 1); const end = Date.now() + 600;\n';
  assert.match(run(`${chain}const f = () => {\n  if (Date.now() < end) Promise.resolve().then(f);\n};\nf();`, '--monitor').stderr, /microtask.*main.js:3/);
  assert.match(run(`${chain}(async () => {\n  while (Date.now() < end)\n    await null;\n})();`, '--monitor').stderr, /microtask.*main.js:4/);
});

test('fetch sends and receives', async () => {
  const server = http.createServer((request, response) => {
    response.writeHead(201, { 'X-Seen': `${request.method} ${request.headers['x-key']}` });
    request.pipe(response);
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  const url = `http://127.0.0.1:${server.address().port}/`;
  fs.writeFileSync(path.join(folder, 'fetch.js'), `(async () => {
    const response = await fetch('${url}', { method: 'POST', headers: { 'X-Key': 'k' }, body: '{"a":"é"}' });
    console.log(response.status, response.headers.get('x-seen'), await response.json());
    await fetch('file:///absent').catch((error) => console.log(error.name));
    await fetch('${url}');
    fetch('${url}');
    process.exit();
  })();`);
  const outcome = await new Promise((resolve) => execFile(program, ['fetch.js'], { cwd: folder, env: { no_proxy: '*' } }, (...all) => resolve(all)));
  server.close();
  assert.deepStrictEqual(outcome, [null, "201 POST k { a: 'é' }\nTypeError\n", '']);
});

test('a page has each line, each queue and the output', () => {
  const { steps, items, changes } = explain('setTimeout(() => {\n  console.log("b");\n}, 5);\nPromise.resolve().then(() =>\n  console.log("a"));');
  assert.deepStrictEqual(steps.map((step) => step.line).filter(Boolean), [1, 4, 5, 2]);
  assert.deepStrictEqual(items.map(({ queue, line, due }) => [queue, line, due]), [['timers', 1, 5], ['microtasks', 4, null]]);
  assert.deepStrictEqual(changes.map((change) => change.text ?? change), [0, 1, 1, 'a\n', 0, 'b\n']);
});

test('a page cuts an endless script', () => {
  for (const source of ['setInterval(() => {}, 1000);', '(async () => { for (;;) await 0; })();']) {
    const { status, steps, ending } = explain(source);
    assert.deepStrictEqual([status, steps.length, ending], [0, 5000, 'The script was cut here, at 5000 steps']);
  }
  for (const source of ['for (;;);', 'while (true) try {} finally {}']) {
    const { status, steps, ending } = explain(source);
    assert.deepStrictEqual([status, steps.length, ending], [0, 301, 'The script was cut here, at 200000 repeated lines']);
  }
});

test('a page shows a long busy wait to its end', () => {
  const { wasCut, changes } = explain('const start = Date.now();\nwhile (Date.now() - start < 3000);\nconsole.log(Date.now() - start < 3003);');
  assert.deepStrictEqual([wasCut, changes[0].text], [false, 'true\n']);
});

test('long output is cut between two characters', () => {
  assert.strictEqual(explain("console.log('x' + '😀'.repeat(500));").changes[0].text, `x${'😀'.repeat(249)}…\n`);
});

test('files load each other in either way', () => {
  fs.writeFileSync(path.join(folder, 'common.cjs'), 'exports.one = require("./one.json");');
  fs.writeFileSync(path.join(folder, 'one.json'), '1');
  fs.writeFileSync(path.join(folder, 'other.mjs'), 'import { one } from "./common.cjs"; export const two = await (one + 1);');
  expectOutput('import { two } from "./other.mjs"; console.log(two);', ['2']);
  expectOutput('import("./other.mjs").then(({ two }) => console.log(two, process.argv[2]));', ['2 undefined']);
  expectFailure('\nimport { absent } from "node:fs";', /SyntaxError.*absent/);
  expectFailure('await 0;\nnull.x;', /^main.js:2\n.*\nUncaught TypeError/);
  assert.strictEqual(run('await new Promise(() => {});').status, 13);
  assert.strictEqual(run('await 0; process.exit();').status, 0);
});

test('the names of the other engine are there unless a script tests for them', () => {
  expectOutput('window.requestAnimationFrame(() => console.log(typeof document));', ['undefined']);
  expectOutput('setImmediate(() => console.log(typeof process));', ['undefined'], '--profile', 'browser');
});

test("a script's text stays text in its page", () => {
  const source = 'console.log("</script><img src=x><!-- STORY_AS_JSON");';
  const story = explain(source);
  assert.strictEqual(story.source, source);
  assert.doesNotMatch(story.page, /<img|<!--/);
});
