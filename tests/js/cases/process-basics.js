// Profile: node
process.env.UV_THREADPOOL_SIZE = 1;
process.stdout.write(`arguments: ${process.argv.slice(2).length}\n`);
process.on('warning', () => {});
process.on('custom', (text) => console.log(text));
process.nextTick(() => process.emit('custom', 'emitted'));
process.removeAllListeners('warning');
// Prints:
//   arguments: 0
//   emitted
