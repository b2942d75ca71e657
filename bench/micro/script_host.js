'use strict';
// Compares the CPU and memory of tickloop-js with Node's.
// Usage: node script_host.js TICKLOOP_JS [ROUNDS]
const { spawnSync } = require('child_process');
const fs = require('fs');
const os = require('os');
const path = require('path');

const SCRIPTS = {
  '5 million awaits': '(async () => { for (let n = 0; n < 5e6; n++) await null; })();',
  '5 million ticks': 'let n = 0; (function next() { if (++n < 5e6) process.nextTick(next); })();',
  '1 million timers': 'let n = 0; for (let k = 0; k < 1e6; k++) setTimeout(() => n++, k % 100);',
};
const [program, rounds = '5'] = process.argv.slice(2);
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'tickloop-'));
process.on('exit', () => fs.rmSync(folder, { recursive: true }));
const median = (values) => values.sort((a, b) => a - b)[Math.floor(values.length / 2)];

// Each script reports its own peak, and the shell its CPU.
function measure(engine, source) {
  const file = path.join(folder, 'main.js');
  fs.writeFileSync(file, `${source} process.on('exit', () => console.log(/VmHWM:\\s*(\\d+)/.exec(require('fs').readFileSync('/proc/self/status', 'utf8'))[1]));`);
  const { status, stdout, stderr } = spawnSync('bash', ['-c', 'TIMEFORMAT="%U %S"; time "$@"', '-', engine, file], { encoding: 'utf8' });
  if (status !== 0) throw new Error(stderr);
  return { seconds: stderr.split(' ').reduce((sum, each) => sum + Number(each), 0), mebibytes: stdout / 1024 };
}

console.log("| Script | CPU, s | Node's | Times | Memory, MiB | Node's | Times |\n| --- | --- | --- | --- | --- | --- | --- |");
for (const [name, source] of Object.entries(SCRIPTS)) {
  const pairs = Array.from({ length: Number(rounds) }, () => [program, process.execPath].map((engine) => measure(engine, source)));
  const cells = ['seconds', 'mebibytes'].flatMap((figure) => [(ours) => ours, (ours, nodes) => nodes, (ours, nodes) => ours / nodes]
    .map((pick) => Number(median(pairs.map((pair) => pick(pair[0][figure], pair[1][figure]))).toPrecision(3))));
  console.log(`| ${[name, ...cells].join(' | ')} |`);
}
