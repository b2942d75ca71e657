// Profile: node
const controller = new AbortController();
controller.signal.addEventListener('abort', () => console.log('abort event'));
require('timers/promises').setTimeout(1000, null, { signal: controller.signal }).catch((error) => console.log(error.name));
controller.abort();
console.log('main');
// Prints:
//   abort event
//   main
//   AbortError
