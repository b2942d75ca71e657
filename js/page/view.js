// Shows one step of the story, and moves between the steps.
const MOST_SHOWN = 12;
const QUEUES = {
  ticks: 'process.nextTick', microtasks: 'Microtasks', yields: 'After scheduler.yield', 'user-blocking': 'User-blocking tasks',
  input: 'Input', tasks: 'Tasks', background: 'Background tasks', timers: 'Timers', io: 'I/O', immediates: 'Immediates', closing: 'Close callbacks',
  frames: 'Animation frames', idle: 'Idle callbacks',
};
const ALWAYS_SHOWN = isBrowser ? ['microtasks', 'tasks', 'timers'] : ['ticks', 'microtasks', 'timers', 'immediates'];
const NODE_PHASES = { timer: 'timers', immediate: 'check', frame: 'check', close: 'close' };
const last = story.steps.length - 1;
let position = 0;

function element(tag, text = '', className = '') {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function phaseOf({ source }, running) {
  const task = isBrowser ? `${source.replaceAll('_', ' ')} task` : `${NODE_PHASES[source] ?? 'poll'} phase`;
  const name = /exit/i.test(running?.label) ? 'exit' : source === 'script' ? 'main script' : task;
  return inCheckpoint(running) ? `checkpoint, ${name}` : name;
}

// A number among the changes is an item that joins its queue, or leaves it. Anything else is output.
function stateAt(index) {
  const waiting = new Set();
  const output = [];
  for (const change of story.changes.slice(0, story.steps[index]?.changes ?? 0)) {
    if (typeof change !== 'number') output.push(change);
    else if (!waiting.delete(story.items[change])) waiting.add(story.items[change]);
  }
  const [timers, others] = [true, false].map((wanted) => [...waiting].filter((item) => (item.queue === 'timers') === wanted));
  return { waiting: [...others, ...timers.sort((a, b) => a.due - b.due)], output };
}

// The reason that was true when the running callback began.
function reasonAt(index) {
  const { running } = story.steps[index];
  if (running === null) return 'The main script runs to its end before any callback does.';
  while (index > 0 && story.steps[index - 1].running === running) index--;
  const [previous, { time }] = [story.steps[index - 1], story.steps[index]];
  return why(story.items[running], story.items[previous?.running] ?? null, stateAt(index).waiting, time, time > previous?.time + 1);
}

function showQueue(name, running, classOf, waiting) {
  const items = [running, ...waiting].filter((item) => item?.queue === name);
  const list = element('ol');
  list.dataset.queue = name;
  for (const item of items.slice(0, MOST_SHOWN)) {
    const state = classOf(item);
    const details = [item.line > 0 && `line ${item.line}`, item.due !== null && `due at ${milliseconds(item.due)}`, state !== 'new' && state].filter(Boolean);
    list.appendChild(element('li', `${item.label} `, state)).append(element('small', details.join(', ')));
  }
  if (items.length > MOST_SHOWN) list.append(element('li', `and ${items.length - MOST_SHOWN} more`));
  const row = element('div', '', running?.queue === name ? 'queue chosen' : 'queue');
  row.append(element('h2', QUEUES[name]), list);
  return row;
}

function showSource(marks) {
  for (const row of document.querySelectorAll('#source [class]')) row.removeAttribute('class');
  const rows = byId('source').children;
  for (const [name, line] of Object.entries(marks)) rows[line - 1]?.classList.add(name);
  const row = rows[(marks.error || marks.running || marks.starving || marks.origin) - 1];
  if (row) byId('source').scrollTop = row.offsetTop - (byId('source').clientHeight - row.offsetHeight) / 2;
}

function show(wanted) {
  position = Math.max(0, Math.min(wanted, last));
  const step = story.steps[position];
  const hasEnded = position === last && !story.wasCut;
  const running = hasEnded ? null : story.items[step.running];
  const { waiting, output } = stateAt(position);
  const before = new Set(stateAt(position - 1).waiting);
  const starvation = hasEnded ? null : starvationAt(position, waiting);
  const starved = new Set(starvation?.items);
  const error = step.error || (position === last ? story.steps[last - 1]?.error : '');

  byId('slider').value = position;
  byId('count').textContent = `${position + 1} of ${last + 1}`;
  byId('phase').textContent = position === last ? 'end' : phaseOf(step, running);
  byId('caption').textContent = position === last ? story.ending : running ? nameOf(running) : 'The main script';
  byId('time').textContent = `at ${milliseconds(step.time)}`;
  byId('why').textContent = error || starvation?.sentence || (hasEnded ? (waiting.length > 0 ? 'What still waits will never run.' : 'Nothing is left to run.') : reasonAt(position));
  byId('why').className = error || starvation ? 'bad' : '';
  const classOf = (item) => (item === running ? 'running' : starved.has(item) ? 'starving' : before.has(item) ? '' : 'new');
  byId('queues').replaceChildren(...shownQueues.map((name) => showQueue(name, running, classOf, waiting)));
  byId('output').replaceChildren(...output.slice(-500).map(({ text, isError }) => element('span', text, isError ? 'bad' : '')));
  byId('output').scrollTop = byId('output').scrollHeight;
  const errorLine = step.error ? step.line : error && story.steps[last - 1].line;
  showSource({ origin: running?.line, running: !step.error && step.line, starving: starvation?.line, error: errorLine });
  history.replaceState(null, '', `#${position + 1}`);
}

const shownQueues = Object.keys(QUEUES).filter((name) => ALWAYS_SHOWN.includes(name) || story.items.some((item) => item.queue === name));
document.title = byId('title').textContent = `${story.file}, in the order of ${{ browser: 'a browser', node: 'Node 20', node10: 'Node 10' }[story.profile]}`;
byId(isBrowser ? 'phases-of-node' : 'tasks-of-a-browser').remove();
story.source.replace(/\r?\n$/, '').split(/\r\n|[\r\n\u2028\u2029]/).forEach((text, index) => {
  byId('source').appendChild(element('div', text)).dataset.line = index + 1;
});

const moves = { first: () => 0, back: () => position - 1, next: () => position + 1, last: () => Infinity };
const keys = { Home: 'first', ArrowLeft: 'back', ArrowRight: 'next', End: 'last' };
for (const [id, move] of Object.entries(moves)) byId(id).onclick = () => show(move());
byId('slider').max = last;
byId('slider').oninput = (event) => show(Number(event.target.value));
addEventListener('keydown', (event) => {
  if (!keys[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  show(moves[keys[event.key]]());
});
show((Number.parseInt(location.hash.slice(1)) || 1) - 1);
