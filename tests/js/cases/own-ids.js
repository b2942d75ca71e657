// Profile: browser
clearTimeout(requestAnimationFrame(() => console.log('frame')));
console.log(requestIdleCallback(() => {}), requestAnimationFrame(() => {}));
// Prints:
//   1 2
//   frame
