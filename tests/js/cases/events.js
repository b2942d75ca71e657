// Profile: node
// The reason that Node's guide gives for process.nextTick.
const EventEmitter = require('node:events');
const source = new EventEmitter();
source.emit('ready', 'too early');
process.nextTick(() => source.emit('ready', 'from a tick'));
source.on('ready', (how) => console.log(how));
EventEmitter.once(source, 'ready').then(([how]) => console.log('promise', how));
// Prints:
//   from a tick
//   promise from a tick
