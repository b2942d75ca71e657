// Profile: browser
// The task for `rejectionhandled` is queued when the handler is attached, and not at the checkpoint.
const promise = Promise.reject(1);
addEventListener('rejectionhandled', () => console.log('rejectionhandled'));
addEventListener('unhandledrejection', (event) => {
  event.preventDefault();
  setTimeout(() => {
    setTimeout(() => console.log('task before'));
    promise.catch(() => {});
    setTimeout(() => console.log('task after'));
  }, 10);
});
// Prints:
//   task before
//   rejectionhandled
//   task after
