// Profile: node
const promise = Promise.reject(1);
process.on('unhandledRejection', () => console.log('unhandled'));
setImmediate(() => {
  process.on('rejectionHandled', (late) => console.log('handled', late === promise));
  promise.catch(() => {});
});
// Prints:
//   unhandled
//   handled true
