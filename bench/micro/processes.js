'use strict';
// What the benchmarks of whole servers share.
const { once } = require('events');
const fs = require('fs');
const net = require('net');
const os = require('os');

// The server under test has the first CPU to itself, and everything else runs on the last.
const [serversCpu, clientsCpu] = [0, os.cpus().length - 1].map(String);

async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return String(port);
}

// In ns, over all its threads.
const cpuOf = (pid) => fs.readdirSync(`/proc/${pid}/task`)
  .reduce((sum, thread) => sum + parseInt(fs.readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'), 10), 0);

// Measures our server and its peer in a random order, and prints both figures.
async function printRound(measure) {
  const round = {};
  for (const name of Math.random() < 0.5 ? ['example', 'peer'] : ['peer', 'example']) round[name] = await measure(name);
  console.log(JSON.stringify(round));
}

module.exports = { serversCpu, clientsCpu, freePort, cpuOf, printRound };
