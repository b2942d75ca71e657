// Profile: browser
console.log(self === window, document.hidden, Event.AT_TARGET);
const { promise, resolve } = Promise.withResolvers();
addEventListener('message', ({ data }) => resolve(structuredClone(data)));
postMessage('posted to the window', '*');
promise.then(console.log);
// Prints:
//   true false 2
//   posted to the window
