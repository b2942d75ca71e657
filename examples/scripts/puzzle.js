console.log('start');

setTimeout(() => console.log('timeout'), 10);
setImmediate(() => console.log('immediate'));

Promise.resolve()
  .then(() => {
    console.log('promise');
    process.nextTick(() => console.log('late tick'));
  })
  .then(() => console.log('next promise'));

process.nextTick(() => console.log('tick'));

(async () => {
  await null;
  console.log('awaited');
})();
