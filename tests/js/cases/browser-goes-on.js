// Profile: browser
// A page outlives an uncaught error and an unhandled rejection.
Promise.reject(new Error('nobody handles this'));
setTimeout(() => { console.log('first timer'); throw new Error('nobody catches this'); }, 10);
setTimeout(() => console.log('second timer'), 20);
// Prints:
//   first timer
//   second timer
