// Profile: node
let again = true;
process.on('beforeExit', (code) => {
  console.log('beforeExit', code);
  if (again) setTimeout(() => { throw new Error('late'); });
  again = false;
  process.nextTick(() => console.log('tick'));
});
process.on('uncaughtExceptionMonitor', (error, origin) => console.log('monitor', origin));
process.once('uncaughtException', (error) => { console.log(error.message); process.exitCode = 3; });
process.on('exit', (code) => { console.log('exit', code); setTimeout(() => console.log('never')); });
// Prints:
//   beforeExit 0
//   tick
//   monitor uncaughtException
//   late
//   beforeExit 3
//   tick
//   exit 3
