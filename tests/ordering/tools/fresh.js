'use strict';
// Generates new programs, records them on a real engine, and checks a runner against them.
// Usage: node fresh.js RUNNER_COMMAND PROFILE ENGINE_PATH SEED COUNT
const { askRunner, same, showFailure } = require('./check');
const { openChromium } = require('./engine_chromium');
const { openNode } = require('./engine_node');
const { generate } = require('./generate');
const { record } = require('./record');

// A race with the engine's millisecond clock can go the same way in every run of one recording.
const SECOND_OPINIONS = 5;

// Gives nothing if the engine has no stable trace.
async function traceOf(engine, testCase) {
  try {
    return (await record(engine, testCase)).trace;
  } catch (error) {
    if (error.code !== 'ETIMEDOUT') throw error;
    console.log(`${testCase.id}: the engine did not end`);
    return undefined;
  }
}

async function engineAgrees(engine, testCase) {
  for (let count = 0; count < SECOND_OPINIONS; count++) {
    if (!same(await traceOf(engine, testCase), testCase.trace)) return false;
  }
  return true;
}

async function main([command, profile, path, seed, count]) {
  const wanted = Number(count);
  if (!(wanted > 0)) throw new Error('usage: node fresh.js RUNNER_COMMAND PROFILE ENGINE_PATH SEED COUNT');
  const engine = await (profile === 'browser' ? openChromium : openNode)(path);
  const tally = { passed: 0, failed: 0, unstable: 0 };
  try {
    for (const testCase of generate(profile, seed, 2 * wanted + 20)) {
      if (tally.passed + tally.failed === wanted) break;
      testCase.trace = await traceOf(engine, testCase);
      const actual = testCase.trace && askRunner(command, [testCase]).traces.get(testCase.id);
      if (actual && same(actual, testCase.trace)) {
        tally.passed++;
      } else if (testCase.trace && await engineAgrees(engine, testCase)) {
        showFailure(testCase, actual);
        tally.failed++;
      } else {
        if (testCase.trace) console.log(`${testCase.id}: the runner differs, but so does the engine from itself`);
        tally.unstable++;
      }
    }
  } finally {
    await engine.close();
  }
  console.log(`${profile} (${engine.version}, seed ${seed}): ${tally.passed} passed, ${tally.failed} failed; ` +
    `${tally.unstable} more had no stable trace on the engine`);
  return tally.passed === wanted ? 0 : 1;
}

main(process.argv.slice(2)).then((status) => { process.exitCode = status; }, (error) => {
  console.error(error.message);
  process.exitCode = 2;
});
