// Profile: node
// Depends on time.
const { promisify } = require('util');
const timers = require('timers/promises');
const codeOf = (call) => { try { call(); } catch (error) { return `${error.name} ${error.code}`; } };
console.log(codeOf(() => setTimeout('text')), codeOf(() => process.nextTick()), codeOf(() => queueMicrotask(null)), codeOf(() => setImmediate({})));
process.on('warning', (warning) => console.log(warning.name));
clearTimeout(setTimeout(() => {}, 2 ** 31));
clearTimeout(`${setTimeout(() => console.log('cleared by its id'))}`);
let runs = 0;
const timer = setTimeout(function () { console.log('run', ++runs, this === timer); if (runs < 2) timer.refresh(); }, 5);
const immediate = setImmediate(() => console.log(immediate.hasRef()));
(async () => {
  console.log(await promisify(setTimeout)(50, 'promisified'), timer._destroyed);
  let count = 0;
  for await (const value of timers.setInterval(5, 'interval')) if (console.log(value), ++count === 2) break;
  await timers.setTimeout(1000, 0, { signal: AbortSignal.timeout(5) }).catch((error) => console.log(error.code, error.cause.name));
  const slept = timers.setTimeout(1, 'with a signal', { signal: new AbortController().signal }).then(console.log);
  await timers.setTimeout(1);
  console.log('without one');
  await slept;
  await timers.setTimeout(1, 0, { ref: 1 }).catch((error) => console.log(error.code));
})();
// Prints:
//   TypeError ERR_INVALID_ARG_TYPE TypeError ERR_INVALID_ARG_TYPE TypeError ERR_INVALID_ARG_TYPE TypeError ERR_INVALID_ARG_TYPE
//   TimeoutOverflowWarning
//   false
//   run 1 true
//   run 2 true
//   promisified true
//   interval
//   interval
//   ABORT_ERR TimeoutError
//   with a signal
//   without one
//   ERR_INVALID_ARG_TYPE
