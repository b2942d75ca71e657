'use strict';
// Feeds cases, without their traces, to a runner and compares its answers with the recorded traces.
// Usage: node check.js RUNNER_COMMAND CASES.jsonl...
const { spawnSync } = require('child_process');
const { readJsonl, toJsonl } = require('./jsonl');
const { toJs } = require('./to_js');

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

function loadCases(files) {
  const cases = files.flatMap((file) => readJsonl(file));
  if (cases.length === 0) throw new Error('there are no cases');
  const ids = new Set();
  for (const { id, trace } of cases) {
    if (!Array.isArray(trace)) throw new Error(`case ${id} has no recorded trace`);
    if (ids.has(id)) throw new Error(`case ${id} appears twice`);
    ids.add(id);
  }
  return cases;
}

function parseAnswer(line) {
  try {
    const answer = JSON.parse(line);
    return Array.isArray(answer.trace) ? answer : null;
  } catch {
    return null;
  }
}

// Gives the runner's traces by id, and the ways in which it broke the contract.
function askRunner(command, cases) {
  const input = toJsonl(cases.map(({ id, profile, program }) => ({ id, profile, program })));
  const result = spawnSync(command,
    { shell: true, input, encoding: 'utf8', maxBuffer: 1 << 28, stdio: ['pipe', 'pipe', 'inherit'] });
  const unanswered = new Set(cases.map(({ id }) => id));
  const traces = new Map();
  const strayLines = [];
  for (const line of (result.stdout ?? '').split('\n').filter((each) => each.trim() !== '')) {
    const answer = parseAnswer(line);
    if (answer && unanswered.delete(answer.id)) traces.set(answer.id, answer.trace);
    else strayLines.push(line);
  }

  const complaints = [];
  if (result.status !== 0) complaints.push(`the runner ended with ${result.signal ?? `status ${result.status}`}`);
  if (strayLines.length > 0) {
    complaints.push(`${strayLines.length} lines answer no open case; the first: ${strayLines[0].slice(0, 200)}`);
  }
  if (unanswered.size > 0) complaints.push(`${unanswered.size} cases have no answer; the first: ${[...unanswered][0]}`);
  return { traces, complaints };
}

function showFailure({ id, profile, program, trace }, actual) {
  console.log(`Smallest failing case: ${id} (profile ${profile})\n\n${toJs(program)}`);
  console.log(`expected: ${JSON.stringify(trace)}`);
  console.log(`actual:   ${actual ? JSON.stringify(actual) : 'no answer'}`);
  if (actual) {
    const index = trace.findIndex((entry, at) => entry !== actual[at]);
    console.log(`first difference at index ${index < 0 ? trace.length : index}`);
  }
  console.log();
}

function main([command, ...files]) {
  if (files.length === 0) throw new Error('usage: node check.js RUNNER_COMMAND CASES.jsonl...');
  const cases = loadCases(files);
  const { traces, complaints } = askRunner(command, cases);
  const failed = cases.filter(({ id, trace }) => !same(trace, traces.get(id)));

  // A wrong answer says more than a missing one, which may only follow a crash on another case.
  const answered = failed.filter(({ id }) => traces.has(id));
  const length = ({ program }) => JSON.stringify(program).length;
  const [smallest] = [...(answered.length > 0 ? answered : failed)].sort((a, b) => length(a) - length(b));
  if (smallest) showFailure(smallest, traces.get(smallest.id));

  for (const complaint of complaints) console.log(complaint);
  console.log(`${cases.length - failed.length} passed, ${failed.length} failed`);
  return failed.length + complaints.length === 0 ? 0 : 1;
}

module.exports = { askRunner, same, showFailure };

if (require.main === module) {
  try {
    process.exitCode = main(process.argv.slice(2));
  } catch (error) {
    console.error(error.message);
    process.exitCode = 2;
  }
}
