// Profile: node
// After `exit`, promise jobs still run, but ticks never do.
process.on('exit', () => {
  console.log('exit');
  process.nextTick(() => console.log('tick'));
  Promise.resolve().then(() => console.log('promise'));
});
// Prints:
//   exit
//   promise
