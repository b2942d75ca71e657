// Profile: browser
// Source code for a timer is turned into text at once, and a callback's `this` is the window.
setTimeout({ toString() { console.log('turned into text'); return ''; } });
console.log('main');
setTimeout(function () { 'use strict'; console.log('this is the window:', this === window); });
// Prints:
//   turned into text
//   main
//   this is the window: true
