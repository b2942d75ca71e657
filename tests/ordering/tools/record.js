'use strict';
// Reads cases on stdin, runs each on its profile's engine, and prints those whose trace is stable.
// Usage: node record.js [--browser PATH] [--node PATH] [--node10 PATH] [--keep N] < in.jsonl > out.jsonl
const { parseArgs } = require('util');
const { openChromium } = require('./engine_chromium');
const { openNode } = require('./engine_node');
const { readJsonl, toJsonl } = require('./jsonl');
const { toJs } = require('./to_js');

const PAUSE_MS = 2;
// Long enough for a zero-delay timer, started by one timer, to overtake that timer's next sibling.
const TIMER_PAUSE_MS = 5;

// Each entry makes a `pauseAt` for toJs.
function perturbations(profile) {
  const at = (wanted, ms = PAUSE_MS) => (site) => (site === wanted ? ms : 0);
  const everyThirdJob = (count) => (site) => (site === 'job' && count++ % 3 === 0 ? PAUSE_MS : 0);
  return {
    'no pause': at(null),
    'pause after the main script': at('main'),
    'pauses in tasks': at('task'),
    // Node 10 batches timers by their starting millisecond, so a pause between two setTimeout
    // calls would drop every case that shows a batch.
    ...(profile === 'node10'
      ? { 'pauses in other jobs': everyThirdJob(1) }
      : { 'pauses after timers': at('timer', TIMER_PAUSE_MS) }),
    'pauses in jobs': everyThirdJob(0),
    'late wake-ups': at('wake'),
    'no pause, again': at(null),
  };
}

// Gives { trace }, or { variesWith } naming the first run that differed.
async function record(engine, { profile, program }) {
  let trace;
  for (const [name, pauseAt] of Object.entries(perturbations(profile))) {
    const seen = await engine.run(toJs(program, pauseAt));
    trace ??= seen;
    if (JSON.stringify(seen) !== JSON.stringify(trace)) return { variesWith: name };
  }
  return { trace };
}

async function main() {
  const text = { type: 'string' };
  const { values: options } = parseArgs({ options: { browser: text, node: text, node10: text, keep: text } });
  const keep = Number(options.keep ?? Infinity);
  if (!(keep > 0)) throw new Error('--keep needs a positive number');
  const engines = new Map();

  async function engineFor(profile) {
    if (!engines.has(profile)) {
      if (!options[profile]) throw new Error(`the input needs an engine: pass --${profile} PATH`);
      engines.set(profile, await (profile === 'browser' ? openChromium : openNode)(options[profile]));
      console.error(`${profile}: ${engines.get(profile).version}`);
    }
    return engines.get(profile);
  }

  let kept = 0;
  let dropped = 0;
  try {
    for (const { id, profile, program } of readJsonl(0)) {
      const { trace, variesWith } = await record(await engineFor(profile), { profile, program });
      if (trace) {
        process.stdout.write(toJsonl([{ id, profile, program, trace }]));
        if (++kept >= keep) break;
      } else {
        console.error(`dropped ${id}: ${variesWith}`);
        dropped++;
      }
    }
  } finally {
    for (const engine of engines.values()) await engine.close();
  }
  console.error(`${kept} kept, ${dropped} dropped`);
  if (options.keep && kept < keep) throw new Error(`the input ran out before ${keep} cases were kept`);
}

module.exports = { record };

if (require.main === module) {
  main().catch((error) => {
    console.error(error.message);
    process.exitCode = 1;
  });
}
