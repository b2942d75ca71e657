// Profile: node
// The body of an ES module runs inside a microtask, so its promises come before its ticks.
process.nextTick(() => console.log('tick'));
Promise.resolve().then(() => console.log('promise'));
// Prints:
//   promise
//   tick
