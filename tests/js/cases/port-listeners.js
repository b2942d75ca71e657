// Profile: browser
// A port is an EventTarget: listeners run in order, `once` holds, and one that throws stops no other.
addEventListener('error', (event) => { event.preventDefault(); console.log('error'); });
const { port1, port2 } = new MessageChannel();
port1.addEventListener('message', ({ data }) => console.log('once', data), { once: true });
port1.onmessage = ({ data }) => { console.log('onmessage', data); throw new Error('from a listener'); };
port1.addEventListener('message', ({ data }) => console.log('last', data));
port2.postMessage('a');
port2.postMessage('b');
// Prints:
//   once a
//   onmessage a
//   error
//   last a
//   onmessage b
//   error
//   last b
