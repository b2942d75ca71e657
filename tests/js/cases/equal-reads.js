// Profile: node
// Equal reads nearly always end in the order in which they began.
for (const n of [1, 2, 3, 4]) require('fs').readFile(__filename, () => console.log(n));
// Prints:
//   1
//   2
//   3
//   4
