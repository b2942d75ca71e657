'use strict';
// One round of a load against example-gateway and one nginx worker. Prints each one's CPU for a request, in ns.
// Usage: node gateway.js EXAMPLE_GATEWAY gateway_(small_file|large_file|proxy|resumed_tls12|resumed_tls13)
const { execFileSync, spawn } = require('child_process');
const { once } = require('events');
const fs = require('fs');
const net = require('net');
const os = require('os');
const path = require('path');
const { setTimeout } = require('timers/promises');
const tls = require('tls');
const { serversCpu, clientsCpu, freePort, cpuOf, printRound } = require('./processes');

const [example, workload] = process.argv.slice(2);
const tlsVersion = { gateway_resumed_tls12: 'TLSv1.2', gateway_resumed_tls13: 'TLSv1.3' }[workload];
const root = fs.mkdtempSync(path.join(os.tmpdir(), 'gateway-'));
const certificate = path.join(root, 'server.pem');
process.on('exit', () => fs.rmSync(root, { recursive: true }));

function nginx(port, server, http = '') {
  const file = path.join(root, `${port}.conf`);
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path temp;`).join(' ');
  fs.writeFileSync(file, `daemon off; master_process off; pid ${port}.pid; events {}
    http { access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000; ${temporary} ${http} server { ${server} } }`);
  return ['/usr/sbin/nginx', '-e', 'stderr', '-p', root, '-c', file];
}

const SERVERS = {
  example: (port, upstream) => [example, port, '--root', root, '--upstream', upstream, ...(tlsVersion ? ['--certificate', certificate] : [])],
  peer: (port, upstream) => nginx(port, `root .; listen 127.0.0.1:${port} ${tlsVersion ? 'ssl' : ''};
    ssl_certificate ${certificate}; ssl_certificate_key ${certificate}; ssl_protocols TLSv1.2 TLSv1.3;
    location = /health { return 200; }
    location /proxy/ { proxy_pass http://other; proxy_http_version 1.1; proxy_set_header Connection ""; }`,
  `upstream other { server 127.0.0.1:${upstream}; keepalive 256; keepalive_requests 100000000; }`),
};

async function start(cpu, port, command) {
  const server = spawn('taskset', ['-c', cpu, ...command], { stdio: ['ignore', 'ignore', 'inherit'] });
  process.on('exit', () => server.kill('SIGKILL'));
  for (let tries = 0; tries < 500; ++tries, await setTimeout(10)) {
    const probe = net.connect(port, '127.0.0.1');
    if (await once(probe, 'connect').then(() => probe.destroy(), () => false)) return server;
  }
  throw new Error(`${command[0]} did not start`);
}

// Each load returns how many requests were answered.

function wrk(port, target, connections) {
  const report = execFileSync('wrk', ['-t1', `-c${connections}`, '-d1s', `http://127.0.0.1:${port}${target}`], { encoding: 'utf8' });
  if (/Non-2xx|Socket errors/.test(report)) throw new Error(report);
  return Number(report.match(/(\d+) requests in/)[1]);
}

async function resume(port) {
  const [clients, each] = [8, 150];
  const secureContext = tls.createSecureContext({ ca: fs.readFileSync(certificate), ecdhCurve: 'X25519:P-256',
    minVersion: tlsVersion, maxVersion: tlsVersion });
  await Promise.all(Array.from({ length: clients }, async () => {
    let session;
    for (let count = 0; count < each; ++count) {
      const socket = tls.connect({ port, host: '127.0.0.1', servername: 'localhost', secureContext, session });
      socket.on('session', (latest) => { session = latest; }).setNoDelay().resume();
      await once(socket, 'secureConnect');
      if (count > 0 && !socket.isSessionReused()) throw new Error('a session was not resumed');
      socket.write('GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n');
      await once(socket, 'data');
      await once(socket.end(), 'close');
    }
  }));
  return clients * each;
}

const LOADS = {
  gateway_small_file: (port) => wrk(port, '/small', 64),
  gateway_large_file: (port) => wrk(port, '/large', 8),
  gateway_proxy: (port) => wrk(port, '/proxy/', 64),
};

async function measure(name) {
  const upstreamPort = await freePort();
  const upstream = await start(clientsCpu, upstreamPort, nginx(upstreamPort, `listen 127.0.0.1:${upstreamPort}; return 200 ${'x'.repeat(1000)};`));
  const port = await freePort();
  const server = await start(serversCpu, port, SERVERS[name](port, upstreamPort));
  const before = cpuOf(server.pid);
  const requests = await (LOADS[workload] ?? resume)(port);
  const cpu = cpuOf(server.pid) - before;
  for (const each of [server, upstream]) each.kill('SIGKILL');
  return cpu / requests;
}

execFileSync('taskset', ['-a', '-p', '-c', clientsCpu, String(process.pid)]);
fs.writeFileSync(path.join(root, 'small'), Buffer.alloc(4096, 'x'));
fs.writeFileSync(path.join(root, 'large'), Buffer.alloc(8 << 20, 'x'));
fs.writeFileSync(certificate, execFileSync('openssl', ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-noenc',
  '-keyout', '-', '-subj', '/CN=localhost'], { stdio: ['ignore', 'pipe', 'ignore'] }));
printRound(measure);
