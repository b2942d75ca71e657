// Profile: node
const { port1, port2 } = new MessageChannel();
port2.postMessage(1);
port2.postMessage(new RangeError('two'));
(async () => {
  for (const round of [1, 2]) {
    console.log(round, String(await new Promise((resolve) => port1.once('message', resolve))));
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
  port1.close();
})();
// Prints:
//   1 1
//   2 RangeError: two
