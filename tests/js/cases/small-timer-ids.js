// Profile: browser
// Ids are small, so a page can clear every timer by counting down from the newest.
setTimeout(() => console.log('this timer was cleared'), 10);
let id = setTimeout(() => {});
console.log('the id is small:', id < 100);
for (let tries = 0; id > 0 && tries < 1000; tries++) clearTimeout(id--);
console.log('reached zero:', id === 0);
// Prints:
//   the id is small: true
//   reached zero: true
