'use strict';
// Node's side of the promise workloads. Prints the nanoseconds for one operation.
// Usage: node node_side.js WORKLOAD

async function awaits(trips) {
  let done = 0;
  let last = -1;
  const settled = Promise.resolve();
  async function play(player) {
    for (let count = 0; count < trips / 2; count++) {
      await settled;
      if (last !== player) done++;
      last = player;
    }
  }
  await Promise.all([play(0), play(1)]);
  return done;
}

function thenChain(links) {
  const next = (value) => value + 1;
  let chain = Promise.resolve(0);
  for (let count = 0; count < links; count++) chain = chain.then(next);
  return chain;
}

const WORKLOADS = {
  await: [awaits, 10_000],
  then_chain: [thenChain, 1000],
  then_chain_100k: [thenChain, 100_000],
  then_chain_1m: [thenChain, 1_000_000],
};

async function nanosecondsEach([batch, size], milliseconds) {
  const start = performance.now();
  let done = 0;
  for (; performance.now() - start < milliseconds; done += size) {
    if (await batch(size) !== size) throw new Error('the work was not all done');
  }
  return (performance.now() - start) * 1e6 / done;
}

async function main(workload) {
  await nanosecondsEach(workload, 200); // Lets the compiler optimise.
  console.log(await nanosecondsEach(workload, 150));
}

main(WORKLOADS[process.argv[2]]);
