// Profile: node
// A read that the main script starts cannot end in the first poll phase, however long the script goes on.
require('fs').readFile(__filename, () => console.log('read'));
setImmediate(() => console.log('immediate'));
const start = Date.now();
while (Date.now() - start < 30);
// Prints:
//   immediate
//   read
