// Profile: node
// A file is a CommonJS module: `this` is not the global object, `var` stays local, and there is no window.
var owner = 'global';
setTimeout(() => console.log(this.owner, globalThis.owner, typeof window));
// Prints:
//   undefined undefined undefined
