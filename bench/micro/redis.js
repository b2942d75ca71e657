'use strict';
// One round of redis-benchmark against example-resp and redis-server. Prints each one's CPU for a request, in ns.
// Usage: node redis.js EXAMPLE_RESP resp_(get|set)[_pipelined]
const { execFileSync, spawn } = require('child_process');
const { serversCpu, clientsCpu, freePort, cpuOf, printRound } = require('./processes');

const [example, workload] = process.argv.slice(2);
const [, command, pipelined] = workload.split('_');
const requests = pipelined ? 400_000 : 40_000;

const SERVERS = {
  example: (port) => [example, port],
  peer: (port) => ['redis-server', '--port', port, '--bind', '127.0.0.1', '--save', '', '--appendonly', 'no'],
};

async function measure(name) {
  const port = await freePort();
  const server = spawn('taskset', ['-c', serversCpu, ...SERVERS[name](port)], { stdio: ['ignore', 'pipe', 'inherit'] });
  try {
    await new Promise((resolve, reject) => {
      server.stdout.on('data', (text) => /Listening|Ready to accept/.test(text) && resolve());
      server.on('exit', () => reject(new Error(`${name} did not start`)));
    });
    const ask = (what, count) => execFileSync('taskset', ['-c', clientsCpu, 'redis-benchmark', '-p', port, '-t', what, '-r', '1000',
      '-n', String(count), '-P', pipelined ? '16' : '1'], { stdio: 'ignore' });
    ask('set', 10_000);
    const before = cpuOf(server.pid);
    ask(command, requests);
    return (cpuOf(server.pid) - before) / requests;
  } finally {
    server.kill();
  }
}

printRound(measure);
