// Profile: node
const controller = new AbortController();
const either = AbortSignal.any([controller.signal]);
either.onabort = () => console.log('follower');
require('timers/promises').setTimeout(1000, 0, controller).catch(() => console.log('rejected'));
controller.signal.onabort = () => console.log('source');
controller.abort('why');
let chain = Promise.resolve();
for (const hop of [1, 2, 3, 4, 5, 6]) chain = chain.then(() => console.log('hop', hop, either.reason));
// Prints:
//   source
//   follower
//   hop 1 why
//   hop 2 why
//   hop 3 why
//   hop 4 why
//   hop 5 why
//   rejected
//   hop 6 why
