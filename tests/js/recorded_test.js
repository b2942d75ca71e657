'use strict';
// Runs the recorded programs of one profile as JavaScript, and compares what they print.
// Usage: node recorded_test.js TICKLOOP_JS PROFILE
const assert = require('assert');
const { execFileSync } = require('child_process');
const fs = require('fs');
const os = require('os');
const path = require('path');
const { readJsonl } = require('../ordering/tools/jsonl');
const { toJs } = require('../ordering/tools/to_js');

const PRELUDES = {
  node: `
    const fs = require('fs');
    process.removeAllListeners('warning');
    const onUnhandled = (report) => process.on('unhandledRejection', report);
    const onUncaught = (report) => process.on('uncaughtException', report);`,
  browser: `
    const onUnhandled = (report) => addEventListener('unhandledrejection', (event) => report(event.reason));
    const onUncaught = (report) => addEventListener('error', report);
    const [outer, middle, inner] = [1, 2, 3].map(() => document.createElement('div'));
    document.body.appendChild(outer).appendChild(middle).appendChild(inner);
    const channel = new MessageChannel();
    const posted = [];
    channel.port1.onmessage = () => posted.shift()();
    const post = (task) => { posted.push(task); channel.port2.postMessage(null); };
    const clicks = [];
    const userClick = (target) => clicks.push(target);
    process.on('beforeExit', () => clicks.length > 0 && window.userClick(clicks.shift()));`,
};

const [program, profile] = process.argv.slice(2);
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'tickloop-'));
process.on('exit', () => fs.rmSync(folder, { recursive: true }));
const cases = [profile, 'classic']
  .flatMap((name) => readJsonl(path.join(__dirname, `../ordering/cases/${name}.jsonl`)))
  .filter((each) => each.profile === profile);
assert(cases.length >= 400);
for (const { id, program: ops, trace } of cases) {
  const script = path.join(folder, 'main.js');
  fs.writeFileSync(script, `'use strict'; const log = console.log; ${PRELUDES[profile]}\nonUnhandled(() => {});\n${toJs(ops)}`);
  const output = execFileSync(program, ['--profile', profile, '--clock', 'simulated', script], { encoding: 'utf8' });
  assert.deepStrictEqual({ id, trace: output.split('\n').slice(0, -1) }, { id, trace });
}
console.log(`${cases.length} passed`);
