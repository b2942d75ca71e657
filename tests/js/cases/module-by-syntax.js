// Profile: node
process.nextTick(() => console.log('tick'));
await Promise.resolve();
console.log('a top-level await makes this a module');
// Prints:
//   a top-level await makes this a module
//   tick
