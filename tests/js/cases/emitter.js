// Profile: node
const EventEmitter = require('events');
const source = new (class extends EventEmitter {})();
source.on('newListener', (type) => console.log('new', type));
source.once('a', function (value) { console.log('once', value, this === source); source.emit('a', 'again'); });
source.prependListener('a', (value) => console.log('first', value));
console.log(source.emit('a', 1), source.emit('b'), source.listenerCount('a'), source.eventNames());
try { source.emit('error', 5); } catch (error) { console.log(error.code); }
source.removeAllListeners();
EventEmitter.once(source, 'x').then(() => console.log('once fulfilled'));
(async () => { for await (const [value] of EventEmitter.on(source, 'x')) if (console.log('on', value), value === 2) break; })();
source.emit('x', 1);
source.emit('x', 2);
let chain = Promise.resolve();
for (const hop of [1, 2, 3, 4, 5]) chain = chain.then(() => console.log('hop', hop));
// Prints:
//   new a
//   new a
//   first 1
//   once 1 true
//   first again
//   true false 1 [ 'newListener', 'a' ]
//   ERR_UNHANDLED_ERROR
//   on 1
//   hop 1
//   on 2
//   hop 2
//   once fulfilled
//   hop 3
//   hop 4
//   hop 5
