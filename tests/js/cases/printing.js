// Profile: node
Promise.allSettled([Promise.resolve('a long enough value'), Promise.reject('and a long enough reason')]).then(console.log);
console.log([...Array(10).keys()], Array.from({ length: 30 }, (item, index) => index * 37), 'abcdefgh'.split(''));
console.log({ a: { b: { c: { d: 1 } } }, e: "it's" }, async function named() {}, new Set([1]), [], {});
console.group('group');
console.count();
console.groupEnd();
console.log(typeof document, typeof requestAnimationFrame, typeof globalThis.MutationObserver, module.exports === this, require.main === module);
// Prints:
//   [
//     0, 1, 2, 3, 4,
//     5, 6, 7, 8, 9
//   ] [
//       0,  37,  74, 111,  148,  185,
//     222, 259, 296, 333,  370,  407,
//     444, 481, 518, 555,  592,  629,
//     666, 703, 740, 777,  814,  851,
//     888, 925, 962, 999, 1036, 1073
//   ] [
//     'a', 'b', 'c',
//     'd', 'e', 'f',
//     'g', 'h'
//   ]
//   { a: { b: { c: [Object] } }, e: "it's" } [AsyncFunction: named] Set(1) { 1 } [] {}
//   group
//     default: 1
//   undefined undefined undefined true true
//   [
//     { status: 'fulfilled', value: 'a long enough value' },
//     { status: 'rejected', reason: 'and a long enough reason' }
//   ]
