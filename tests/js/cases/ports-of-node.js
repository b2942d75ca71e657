// Profile: node
const { MessageChannel } = require('worker_threads');
const [a, b] = [new MessageChannel(), new MessageChannel()];
for (const [name, { port2 }] of Object.entries({ a, b })) {
  port2.on('message', (data) => { console.log(name, data); queueMicrotask(() => console.log('microtask')); });
}
a.port2.on('close', () => { console.log('closed'); b.port1.close(); });
b.port1.postMessage(1);
a.port1.postMessage(2);
b.port1.postMessage(3);
a.port1.postMessage(4);
setImmediate(() => { console.log('immediate'); a.port1.postMessage('last'); a.port1.close(); });
// Prints:
//   a 2
//   microtask
//   a 4
//   microtask
//   b 1
//   microtask
//   b 3
//   microtask
//   immediate
//   a last
//   microtask
//   closed
