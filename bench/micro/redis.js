'use strict';
// One round of redis-benchmark against example-resp and redis-server. Prints each one's CPU for a request, in ns.
// Usage: node redis.js EXAMPLE_RESP resp_(get|set)[_pipelined]
const { execFileSync, spawn } = require('child_process');
const { once } = require('events');
const fs = require('fs');
const net = require('net');
const os = require('os');

const [example, workload] = process.argv.slice(2);
const [, command, pipelined] = workload.split('_');
const requests = pipelined ? 400_000 : 40_000;
const cpus = [0, os.availableParallelism() - 1].map(String);

const SERVERS = {
  example: (port) => [example, port],
  redis: (port) => ['redis-server', '--port', port, '--bind', '127.0.0.1', '--save', '', '--appendonly', 'no'],
};

async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return String(port);
}

const cpuOf = (pid) => fs.readdirSync(`/proc/${pid}/task`)
  .reduce((sum, thread) => sum + parseInt(fs.readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'), 10), 0);

async function measure(name) {
  const port = await freePort();
  const server = spawn('taskset', ['-c', cpus[0], ...SERVERS[name](port)], { stdio: ['ignore', 'pipe', 'inherit'] });
  try {
    await new Promise((resolve, reject) => {
      server.stdout.on('data', (text) => /Listening|Ready to accept/.test(text) && resolve());
      server.on('exit', () => reject(new Error(`${name} did not start`)));
    });
    const ask = (what, count) => execFileSync('taskset', ['-c', cpus[1], 'redis-benchmark', '-p', port, '-t', what, '-r', '1000',
      '-n', String(count), '-P', pipelined ? '16' : '1'], { stdio: 'ignore' });
    ask('set', 10_000);
    const before = cpuOf(server.pid);
    ask(command, requests);
    return (cpuOf(server.pid) - before) / requests;
  } finally {
    server.kill();
  }
}

async function main() {
  const round = {};
  for (const name of Math.random() < 0.5 ? ['example', 'redis'] : ['redis', 'example']) round[name] = await measure(name);
  console.log(JSON.stringify(round));
}

main();
