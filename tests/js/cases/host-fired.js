// Profile: browser
// A checkpoint follows each listener of an event that no script dispatched.
const listenTwice = (target, type, then) => [1, 2].forEach((number) => target.addEventListener(type, (event) => {
  event.preventDefault();
  console.log(type, number, event.isTrusted);
  queueMicrotask(() => console.log('microtask', number));
  if (number === 2) then?.();
}));
const { port1, port2 } = new MessageChannel();
listenTwice(window, 'load', () => postMessage(0));
listenTwice(window, 'message', () => { port2.postMessage(0); port2.close(); port1.start(); });
listenTwice(port1, 'message', () => { Promise.reject(1); });
listenTwice(window, 'unhandledrejection', () => listenTwice(AbortSignal.timeout(5), 'abort', () => setTimeout(() => { throw new Error('x'); })));
listenTwice(window, 'error');
// Prints:
//   load 1 true
//   microtask 1
//   load 2 true
//   microtask 2
//   message 1 true
//   microtask 1
//   message 2 true
//   microtask 2
//   message 1 true
//   microtask 1
//   message 2 true
//   microtask 2
//   unhandledrejection 1 true
//   microtask 1
//   unhandledrejection 2 true
//   microtask 2
//   abort 1 true
//   microtask 1
//   abort 2 true
//   microtask 2
//   error 1 true
//   error 2 true
//   microtask 1
//   microtask 2
