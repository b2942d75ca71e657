// Profile: browser
// cancelAnimationFrame and cancelIdleCallback leave a timer alone.
const timer = setTimeout(() => console.log('timer'), 10);
cancelAnimationFrame(timer);
cancelIdleCallback(timer);
// Prints:
//   timer
