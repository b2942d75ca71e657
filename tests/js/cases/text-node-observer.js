// Profile: browser
// The way in which libraries and interview questions get a microtask from a MutationObserver.
const text = document.createTextNode('');
new MutationObserver(() => console.log('text changed')).observe(text, { characterData: true });
new MutationObserver(() => console.log('child added')).observe(document.body, { childList: true });
text.data = 'x';
document.body.appendChild(document.createElement('p'));
Promise.resolve().then(() => console.log('promise'));
// Prints:
//   text changed
//   child added
//   promise
