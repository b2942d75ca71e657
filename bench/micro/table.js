'use strict';
// Runs each workload in rounds, with its subjects side by side in each, and prints the table of
// docs/performance.md. A ratio is the median over the rounds of the ratio within a round.
// Usage: node table.js TICKLOOP_BENCH [ROUNDS [WORKLOAD_PATTERN]]
const { execFileSync } = require('child_process');
const path = require('path');

const PEERS = ['libuv', 'asio'];
const NODE = ['node'];

// A workload, tickloop's subject, the peers of which the faster counts, and the target ratio.
const RATES = [
  ['task_chain', 'tickloop', PEERS, 1.5],
  ['task_chain', 'tickloop_node', PEERS],
  ['task_chain', 'tickloop_monitor', PEERS],
  ['task_chain_with_timer', 'tickloop', PEERS, 2],
  ['task_burst', 'tickloop', PEERS, 2],
  ['await', 'tickloop', ['asio'], 8],
  ['await', 'tickloop', NODE, 4],
  ['await', 'tickloop_yield', ['asio']],
  ['then_chain', 'tickloop', NODE, 2],
  ['cross_thread_1', 'tickloop', PEERS, 2.5],
  ['cross_thread_4', 'tickloop', PEERS, 2.5],
  ['ping_pong', 'tickloop', PEERS, 5],
  ['timer_churn', 'tickloop', PEERS, 4],
  ['timer_churn', 'tickloop_set_timeout', PEERS, 4],
  ['timer_fire', 'tickloop', PEERS, 2],
  ['offload_1', 'tickloop', PEERS, 3],
  ['offload_64', 'tickloop', PEERS, 1.5],
  ['file_read', 'tickloop', PEERS, 1.3],
  ['tcp_echo', 'tickloop', PEERS, 1],
  ['task_burst_100k', 'tickloop', PEERS, 1],
  ['task_burst_1m', 'tickloop', PEERS, 1],
  ['then_chain_100k', 'tickloop', NODE, 1],
  ['then_chain_1m', 'tickloop', NODE, 1],
  ['timer_churn_100k', 'tickloop', PEERS, 1],
  ['simulated_100_hosts', 'tickloop', []],
  ['simulated_1000_hosts', 'tickloop', []],
];

// A workload, a figure, tickloop's subject, the peer, and the most that ours may be of theirs.
const DELAYS = [
  ['wake', 'p50_ns', 'tickloop', 'floor', 1.2],
  ['wake', 'cpu_percent', 'tickloop', 'asio', 1.5],
  ['timer_lateness', 'p50_ns', 'tickloop', 'libuv', 1],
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
    round[result.name.split('/')[1]] = { ...result, ns: 1e9 / result.items_per_second };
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

function printRates(rates) {
  heading(['Workload', 'tickloop', 'libuv', 'Asio', 'Node', 'Floor', 'Times as fast', 'Target']);
  for (const [workload, ours, peers, target] of rates) {
    const rounds = roundsOf(workload);
    const cell = (subject) => (rounds[0][subject] ? figure(median(rounds.map((round) => round[subject].ns))) : '');
    const ratio = median(rounds.map((round) => Math.min(...peers.map((peer) => round[peer].ns)) / round[ours].ns));
    row([`\`${workload}\`${ours.replace('tickloop', '').replace('_', ', ')}`, cell(ours),
      ...[...PEERS, ...NODE].map((peer) => (peers.includes(peer) ? cell(peer) : '')), cell('floor'),
      peers.length > 0 ? figure(ratio) : '', target ? `${target}${ratio >= target ? '' : ', **missed**'}` : '']);
  }
}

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

const chosen = (rows) => rows.filter(([workload]) => workload.match(pattern));
if (!(Number(roundCount) >= 1) || chosen([...RATES, ...DELAYS]).length === 0) {
  console.error('usage: scripts/bench [ROUNDS [WORKLOAD_PATTERN]]');
  process.exit(2);
}
if (chosen(RATES).length > 0) printRates(chosen(RATES));
console.log();
if (chosen(DELAYS).length > 0) printDelays(chosen(DELAYS));
