'use strict';
// The scripts in cases/. Each names its profile, and ends with what the real engine printed.
// Usage: node cases.js TICKLOOP_JS     checks them on both clocks, and with --explain
//        node cases.js --record        asks Node and Chromium again
const assert = require('assert');
const { spawnSync } = require('child_process');
const fs = require('fs');
const os = require('os');
const path = require('path');

const MARK = '// Prints:\n';
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'tickloop-'));
process.on('exit', () => fs.rmSync(folder, { recursive: true, maxRetries: 5 }));
// With more threads, Node's reads would race.
process.env.UV_THREADPOOL_SIZE = 1;
const linesOf = (text) => text.split('\n').slice(0, -1);
const run = (program, ...values) => spawnSync(program, values, { encoding: 'utf8', timeout: 60000 });

function askChromium(file) {
  const page = path.join(folder, 'page.html');
  const start = "const { log } = console; console.log = (...values) => log('>' + values.map(String).join(' '));";
  fs.writeFileSync(page, `<body><script>{ ${start} }</script><script>${fs.readFileSync(file)}</script>`);
  const { stderr } = run('timeout', '3', 'chromium', '--headless', '--no-sandbox', '--enable-logging=stderr', '--remote-debugging-port=0', `--user-data-dir=${folder}/profile`, page);
  return [...stderr.matchAll(/CONSOLE.*?\] ">(.*)", source/g)].map((match) => match[1]);
}

let failures = 0;
for (const name of fs.readdirSync(path.join(__dirname, 'cases'))) {
  const file = path.join(__dirname, 'cases', name);
  const [code, recorded] = fs.readFileSync(file, 'utf8').split(MARK);
  const profile = /^\/\/ Profile: (\w+)/.exec(code)[1];
  if (process.argv[2] === '--record') {
    const lines = profile === 'browser' ? askChromium(file) : linesOf(run(process.execPath, file).stdout);
    fs.writeFileSync(file, code + MARK + lines.map((line) => `//   ${line}\n`).join(''));
    continue;
  }
  // On the steady clock, a loaded machine could change what some scripts print.
  const ways = [['--clock', 'simulated'], ['--explain', path.join(folder, 'page.html')], ...(code.includes('// Depends on time.') ? [] : [[]])];
  for (const options of ways) {
    const { stdout, stderr } = run(process.argv[2], '--profile', profile, ...options, file);
    try {
      assert.notStrictEqual(recorded, '');
      assert.deepStrictEqual(linesOf(stdout), linesOf(recorded).map((line) => line.slice(5)));
    } catch (error) {
      console.error(`${name} ${options[0] ?? ''}: ${error.message}\n${stderr}`);
      failures++;
    }
  }
}
process.exitCode = failures > 0 ? 1 : 0;
