// Profile: browser
onload = () => console.log('load', document.readyState);
document.addEventListener('DOMContentLoaded', () => { console.log(document.readyState); queueMicrotask(() => console.log('microtask')); });
setTimeout(() => console.log('timer'));
// Prints:
//   interactive
//   microtask
//   load complete
//   timer
