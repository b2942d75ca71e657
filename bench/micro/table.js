'use strict';
// Runs each workload in rounds, with its subjects side by side in each, and prints the table of
// docs/performance.md. A ratio is the median over the rounds of the ratio within a round.
// Usage: node table.js TICKLOOP_BENCH [ROUNDS [WORKLOAD_PATTERN]]
const { execFileSync } = require('child_process');
const path = require('path');

const PEERS = ['libuv', 'asio'];
const QUEUES = [...PEERS, 'floor'];
const NODE = ['node'];

// A workload, and the most CPU that tickloop may take, as a multiple of the cheaper peer's.
const EVERYDAY = [
  ['everyday_timer_100', 1.8],
  ['everyday_timer_1000', 1],
  ['everyday_timer_10000', 1],
  ['everyday_offload_100', 1],
  ['everyday_offload_1000', 1],
  ['everyday_offload_10000', 1],
  ['everyday_read_1000', 1],
  ['everyday_read_10000', 1],
];

// A workload, a subject, and the most allocations that it may add to those of the plain one.
const ALLOCATIONS = [
  ['echo_allocations', 'plain'],
  ['echo_allocations', 'tokens', 1],
  ['echo_allocations', 'timeout', 1],
  ['channel', 'tickloop', 0],
];

// A workload, tickloop's subject, the peers of which the faster counts, and the target ratio.
const RATES = [
  ['task_chain', 'tickloop', PEERS, 1.5],
  ['task_chain', 'tickloop_node', PEERS],
  ['task_chain', 'tickloop_monitor', PEERS, 0.5],
  ['task_chain_with_timer', 'tickloop', PEERS, 2],
  ['task_chain_with_socket', 'tickloop', ['asio']],
  ['task_chain_with_socket', 'tickloop_node', ['asio'], 3],
  ['task_chain_with_socket', 'tickloop_node_immediates', ['asio'], 3],
  ['task_burst', 'tickloop', PEERS, 2],
  ['await', 'tickloop', ['asio'], 8],
  ['await', 'tickloop', NODE, 4],
  ['await', 'tickloop_yield', ['asio']],
  ['then_chain', 'tickloop', NODE, 2],
  ['await_in_scope', 'tickloop', ['no_scope'], 0.87],
  ['spawn', 'tickloop', ['asio'], 4],
  ['timeout_met', 'tickloop', ['asio'], 2],
  ['timeout_met', 'tickloop_tokenless', ['asio']],
  ['timeout_as_value', 'tickloop', ['asio'], 1],
  ['timeout_as_value', 'tickloop_tokenless', ['asio']],
  ['timeout_thrown', 'tickloop', ['asio'], 1.2],
  ['channel', 'tickloop', ['asio'], 3],
  ['channel_0', 'tickloop', ['asio'], 3],
  ['cross_thread_1x16', 'tickloop', PEERS, 2.5],
  ['cross_thread_4x16', 'tickloop', PEERS, 2.5],
  ['cross_thread_1x16', 'tickloop', QUEUES, 1],
  ['cross_thread_4x16', 'tickloop', QUEUES, 1],
  ['cross_thread_1x64', 'tickloop', QUEUES, 1.6],
  ['cross_thread_4x64', 'tickloop', QUEUES, 2],
  ['cross_thread_1x200', 'tickloop', QUEUES, 3],
  ['cross_thread_4x200', 'tickloop', QUEUES, 2],
  ['ping_pong', 'tickloop', PEERS, 5],
  ['timer_churn', 'tickloop', PEERS, 4],
  ['timer_churn', 'tickloop_set_timeout', PEERS, 4],
  ['timer_fire', 'tickloop', PEERS, 2],
  ['offload_1', 'tickloop', PEERS, 3],
  ['offload_64', 'tickloop', PEERS, 1.5],
  ['file_read', 'tickloop', PEERS, 1.15],
  ['append_1', 'tickloop', ['libuv'], 1],
  ['append_64', 'tickloop', ['libuv'], 1],
  ['process', 'tickloop', ['libuv'], 1],
  ['tcp_echo', 'tickloop', PEERS, 1],
  ['asio_stream_echo', 'tickloop', ['asio']],
  ['readable_echo', 'tickloop', ['asio']],
  ['tls_1k', 'tickloop', ['asio'], 1],
  ['tls_16k', 'tickloop', ['asio'], 1],
  ['tls_256k', 'tickloop', ['asio'], 1],
  ['task_burst_100k', 'tickloop', PEERS, 1],
  ['task_burst_1m', 'tickloop', PEERS, 1],
  ['then_chain_100k', 'tickloop', NODE, 1],
  ['then_chain_1m', 'tickloop', NODE, 1],
  ['timer_churn_100k', 'tickloop', PEERS, 1],
  ['simulated_100_hosts', 'tickloop', []],
  ['simulated_1000_hosts', 'tickloop', []],
];

// The same for the CPU of the whole process.
const JOBS = [
  ['empty_jobs', 'tickloop', ['libuv'], 2],
  ['short_jobs', 'tickloop', ['libuv'], 1.5],
  ['small_files', 'tickloop', ['libuv'], 1.25],
  ['missing_files', 'tickloop', ['libuv'], 1],
  ['remote_channel', 'tickloop', ['post'], 0.8],
  ['remote_channel', 'tickloop_batch', ['post']],
];

// The same for the CPU of a server. Against the floor, 0.8 is 1.25 times its CPU.
const SERVERS = [
  ['server_small', 'tickloop', PEERS, 1],
  ['server_pipelined', 'tickloop', PEERS],
  ['server_pipelined', 'tickloop', ['floor'], 0.8],
  ['server_256k', 'tickloop', ['libuv'], 1],
  ['short_connections', 'tickloop', ['asio'], 1],
  ['datagrams', 'tickloop', PEERS],
  ['datagrams', 'tickloop_batch', PEERS],
  ['datagrams', 'tickloop_batch', ['floor'], 0.91],
];

// The same for a mebibyte, against plain reads and writes.
const BULK = [
  ['bulk_proxy', 'tickloop', ['plain'], 2.5],
  ['bulk_file', 'tickloop', ['plain'], 2],
];

// The same for a busy loop with a Monitor or a Local, against one without.
const MONITORED = [
  ...['requests_1us', 'requests_5us', 'requests_50us'].flatMap((workload) => [
    [workload, 'tickloop_monitor', ['plain'], 0.95],
    [workload, 'tickloop_monitor_200us', ['plain'], 0.95],
  ]),
  ['requests_1us', 'tickloop_local', ['plain']],
];

// A workload of redis.js, and the most CPU that example-resp may take, as a multiple of redis-server's.
const REDIS = ['get', 'set', 'get_pipelined', 'set_pipelined'].map((name) => [`resp_${name}`, 1]);

// The same for gateway.js, example-gateway and nginx.
const GATEWAY = [['gateway_small_file'], ['gateway_large_file'], ['gateway_proxy'], ['gateway_resumed_tls12', 1], ['gateway_resumed_tls13', 1]];

// A workload, a figure, tickloop's subject, the peer, and the most that ours may be of theirs.
const DELAYS = [
  ['wake', 'p50_ns', 'tickloop', 'floor', 1.2],
  ['wake', 'cpu_percent', 'tickloop', 'asio', 1.5],
  ['timer_lateness', 'p50_ns', 'tickloop', 'libuv', 1.2],
  ['timer_lateness', 'p50_ns', 'tickloop_precise', 'asio', 0.2],
];

const [program, roundCount = '9', pattern = ''] = process.argv.slice(2);
const run = (file, args) => execFileSync(file, args, { encoding: 'utf8', stdio: ['ignore', 'pipe', 'ignore'] });
const median = (values) => [...values].sort((a, b) => a - b)[Math.floor(values.length / 2)];
const figure = (value) => Number(value.toPrecision(3)).toLocaleString('en-US', { maximumFractionDigits: 3 });
const row = (cells) => console.log(`| ${cells.join(' | ')} |`);
const heading = (cells) => { row(cells); row(cells.map(() => '---')); };

// Gives each subject's figures. The subjects run in a random order.
function runRound(workload) {
  const { benchmarks } = JSON.parse(run(program, [`--benchmark_filter=^${workload}/`, '--benchmark_format=json',
    '--benchmark_min_time=0.08', '--benchmark_enable_random_interleaving']));
  const round = {};
  for (const result of benchmarks) {
    if (result.error_occurred) throw new Error(`${result.name}: ${result.error_message}`);
    round[result.name.split('/')[1]] = { ...result, ns: result.cpu_ns ?? 1e9 / result.items_per_second };
  }
  if (RATES.some(([name, , peers]) => name === workload && peers === NODE)) {
    round.node = { ns: Number(run(process.execPath, [path.join(__dirname, 'node_side.js'), workload])) };
  }
  return round;
}

const measured = new Map();
function roundsOf(workload) {
  if (!measured.has(workload)) measured.set(workload, Array.from({ length: Number(roundCount) }, () => runRound(workload)));
  return measured.get(workload);
}

const verdict = (target, met) => (target !== undefined ? `${target}${met ? '' : ', **missed**'}` : '');

function printEveryday(loads) {
  heading(['Workload', 'tickloop', 'libuv', 'Asio', 'Times the CPU', 'At most']);
  for (const [workload, most] of loads) {
    const rounds = roundsOf(workload);
    const peers = PEERS.filter((peer) => rounds[0][peer]);
    const cell = (subject) => (rounds[0][subject] ? figure(median(rounds.map((round) => round[subject].cpu_percent))) : '');
    const ratio = median(rounds.map((round) => round.tickloop.cpu_percent / Math.min(...peers.map((peer) => round[peer].cpu_percent))));
    row([`\`${workload}\``, ...['tickloop', ...PEERS].map(cell), figure(ratio), verdict(most, ratio <= most)]);
  }
}

function printAllocations(rows) {
  heading(['Workload', 'Allocations', 'Most added']);
  for (const [workload, subject, most] of rows) {
    const count = (name) => median(roundsOf(workload).map((round) => round[name].allocations));
    row([`\`${workload}\`, ${subject}`, figure(count(subject)), verdict(most, count(subject) - (roundsOf(workload)[0].plain ? count('plain') : 0) <= most)]);
  }
}

function printRates(rates, columns = { libuv: 'libuv', asio: 'Asio', node: 'Node' }) {
  heading(['Workload', 'tickloop', ...Object.values(columns), 'Floor', 'Times as fast', 'Target']);
  for (const [workload, ours, peers, target] of rates) {
    const rounds = roundsOf(workload);
    const cell = (subject) => (rounds[0][subject] ? figure(median(rounds.map((round) => round[subject].ns))) : '');
    const ratio = median(rounds.map((round) => Math.min(...peers.map((peer) => round[peer].ns)) / round[ours].ns));
    row([`\`${workload}\`${ours.replace('tickloop', '').replace(/(?<!set)_/g, ', ')}`, cell(ours),
      ...Object.keys(columns).map((peer) => (peers.includes(peer) ? cell(peer) : '')), cell('floor'),
      peers.length > 0 ? figure(ratio) : '', verdict(target, ratio >= target)]);
  }
}

const printServers = (script, example, peer) => (rows) => {
  heading(['Workload', example, peer, 'Times the CPU', 'At most']);
  for (const [workload, most] of rows) {
    const rounds = Array.from({ length: Number(roundCount) }, () => JSON.parse(run(process.execPath,
      [path.join(__dirname, script), path.resolve(path.dirname(program), example), workload])));
    const ratio = median(rounds.map((round) => round.example / round.peer));
    row([`\`${workload}\``, ...['example', 'peer'].map((name) => figure(median(rounds.map((round) => round[name])))),
      figure(ratio), verdict(most, ratio <= most)]);
  }
};

function printDelays(delays) {
  heading(['Workload', 'Subject', 'Least, µs', 'p50, µs', 'p99, µs', 'CPU, %', 'Against the target']);
  for (const workload of new Set(delays.map(([name]) => name))) {
    const rounds = roundsOf(workload);
    for (const subject of Object.keys(rounds[0]).sort().reverse()) {
      const values = (name) => rounds.map((round) => round[subject][name]);
      const verdicts = delays.filter(([name, , ours]) => name === workload && ours === subject).map(([, name, , peer, most]) => {
        const ratio = median(rounds.map((round) => round[subject][name] / round[peer][name]));
        return `${name.split('_')[0]} ${figure(ratio)} of ${peer}'s (at most ${most})${ratio <= most ? '' : ', **missed**'}`;
      });
      row([`\`${workload}\``, subject, figure(Math.min(...values('min_ns')) / 1000), figure(median(values('p50_ns')) / 1000),
        figure(median(values('p99_ns')) / 1000), figure(median(values('cpu_percent'))), verdicts.join('; ')]);
    }
  }
}

const TABLES = [[EVERYDAY, printEveryday], [ALLOCATIONS, printAllocations], [JOBS, printRates], [SERVERS, printRates],
  [BULK, (rows) => printRates(rows, { plain: 'Plain' })], [REDIS, printServers('redis.js', 'example-resp', 'redis-server')],
  [GATEWAY, printServers('gateway.js', 'example-gateway', 'nginx')], [RATES, printRates],
  [MONITORED, (rows) => printRates(rows, { plain: 'Plain' })], [DELAYS, printDelays]];
const chosen = (rows) => rows.filter(([workload]) => workload.match(pattern));
if (!(Number(roundCount) >= 1) || TABLES.every(([rows]) => chosen(rows).length === 0)) {
  console.error('usage: scripts/bench [ROUNDS [WORKLOAD_PATTERN]]');
  process.exit(2);
}
for (const [rows, print] of TABLES.filter(([rows]) => chosen(rows).length > 0)) {
  print(chosen(rows));
  console.log();
}
