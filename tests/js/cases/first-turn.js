// Profile: node
// Depends on time.
const fs = require('fs');
console.log('main');
setImmediate(() => console.log('immediate'));
setTimeout(() => console.log('timeout'), 0);
fs.readFile(__filename, () => {
  console.log('read');
  setTimeout(() => console.log('inner timeout'), 0);
  setImmediate(() => console.log('inner immediate'));
  process.nextTick(() => console.log('inner tick'));
  fs.readFile('absent', (error) => setTimeout(() => console.log(error.code, error.message), 20));
});
// Prints:
//   main
//   timeout
//   immediate
//   read
//   inner tick
//   inner immediate
//   inner timeout
//   ENOENT ENOENT: no such file or directory, open 'absent'
