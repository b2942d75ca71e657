// Says why the loop chose a callback, from what was waiting at that step.
const CHECKPOINT_QUEUES = ['ticks', 'microtasks'];
const isBrowser = story.profile === 'browser';
const milliseconds = (time) => `${+time.toFixed(1)} ms`;
const inCheckpoint = (item) => CHECKPOINT_QUEUES.includes(item?.queue);
const nameOf = (item) => (item.line > 0 ? `${item.label} from line ${item.line}` : item.label);

// The task whose callback or checkpoint queued the item, or null for the main script.
function taskBehind(item) {
  let parent = story.items[item.parent];
  while (inCheckpoint(parent)) parent = story.items[parent.parent];
  return parent ?? null;
}

// From a timer or the poll phase, the check phase always comes before the next timers phase.
function raceBetween(timer, immediate) {
  const isOpen = [timer, immediate].every((item) => [undefined, 'immediates'].includes(taskBehind(item)?.queue));
  return isOpen && timer.delay <= 2 ? ' In Node this is a race against the millisecond clock, and this is its usual outcome.' : '';
}

// `first(queue)` is the next item that waits there. `before` is what ran last, or null for the main script.
const REASONS = {
  ticks({ before, first }) {
    if (before?.queue === 'microtasks' || before?.queue === 'module') return 'The microtask queue is empty now, so the nextTick queue is looked at again.';
    if (first('microtasks')) return 'The nextTick queue is emptied before any microtask runs.';
    return before?.queue === 'ticks' ? 'The nextTick queue runs in order until it is empty.' : 'The stack is empty, and the nextTick queue runs before the loop goes on.';
  },
  microtasks({ before, first, task }) {
    if (first('ticks')) return 'The microtask queue is emptied before nextTick is looked at again.';
    if (before?.queue === 'ticks') return 'The nextTick queue is empty, so the microtasks run now.';
    const rule = before?.queue === 'microtasks' ? 'Microtasks run in order until none is left, new ones too' : 'The stack is empty, so the microtasks run now';
    return task ? `${rule}. The ${nameOf(task)} has to wait.` : `${rule}.`;
  },
  timers({ item, first, time, waited }) {
    const immediate = first('immediates');
    if (!isBrowser && first('tasks') && item.delay <= 2) return 'The timer is due, and the timers phase comes before the poll phase. In Node it races with the message.';
    if (immediate) return `The timer is due, and the timers phase comes before the check phase, so it goes before the immediate.${raceBetween(item, immediate)}`;
    if (first('timers')?.due <= time) return 'Several timers are due. They run by due time, and equal ones in the order that they were set.';
    const race = first('frames') ? ' In a browser it races with the next frame.' : first('io') ? ' It races with the I/O that is under way.' : '';
    return (waited ? `Nothing was ready, so the loop waited until this timer was due at ${milliseconds(item.due)}.` : `The timer was due at ${milliseconds(item.due)}, and now has its turn.`) + race;
  },
  immediates({ item, before, first, time }) {
    const timer = first('timers');
    if (timer?.due > time) return `The timer is not due until ${milliseconds(timer.due)}, so the immediate goes first.${raceBetween(timer, item)}`;
    if (timer) return 'The timer is due, but the loop has passed the timers phase, so the immediate goes first.';
    if (first('io')) return 'The I/O takes several turns of the loop, and each turn has a check phase, so the immediate goes first.';
    return before?.queue === 'immediates' ? 'Immediates run in the order that they were set.' : 'The poll phase has nothing more to do, so the check phase runs the immediates.';
  },
  io: ({ first, time }) => `The I/O has ended, and the poll phase runs its callback.${first('timers')?.due - time < 3 ? ' In Node it races with the timer that is nearly due.' : ''}`,
  tasks({ item, first }) {
    if (!isBrowser) return 'Messages and posted tasks run in the poll phase, after I/O and before the immediates.';
    const isMessage = (each) => /message/i.test(each?.label);
    const race = first('tasks') && isMessage(item) !== isMessage(first('tasks')) ? ' A browser does not promise the order of a message and another kind of task.'
      : first('frames') ? ' In a browser it races with the next frame.' : '';
    return `No microtask is left, so the loop takes the oldest task${first('background') ? ', ahead of the background ones' : ''}.${race}`;
  },
  input: () => 'The click is a task of its own, so the stack is empty after each of its listeners.',
  listeners: () => 'The stack was empty after the last listener, so its microtasks ran before this one.',
  yields: () => 'What follows scheduler.yield goes ahead of the other tasks of its priority.',
  'user-blocking': () => 'A user-blocking task goes ahead of all tasks of a lower priority.',
  background: () => 'No task of a higher priority is ready, so a background task runs.',
  frames: ({ time }) => `A frame is due at ${milliseconds(time)}, and its callbacks run before it is painted.`,
  idle: ({ first }) => (['user-blocking', 'tasks', 'background', 'immediates'].some(first) ? 'The loop has not been idle, but the timeout of this callback has passed.'
    : 'No task is ready, so the loop is idle.'),
  closing: () => 'Close callbacks run in the last phase of the turn.',
  module: () => 'Node runs an ES module inside a microtask of the poll phase, so its promises come before its ticks.',
  process({ item }) {
    if (/exit/i.test(item.label)) return 'The script is ending, and Node calls the listeners for that.';
    return /Handled/.test(item.label) ? 'A rejection that was reported has now got a handler.' : 'Nothing handled the error in time, so Node tells the listeners of process.';
  },
  loading: () => 'The script and its microtasks are over, so the page has loaded, before any other task.',
};

// `waiting` has the items that are left, timers by due time.
function why(item, before, waiting, time, waited) {
  const first = (queue) => waiting.find((each) => each.queue === queue);
  if (!inCheckpoint(item) && item.queue !== 'process' && waiting.some(inCheckpoint)) {
    return story.profile === 'node10' ? 'Node 10 runs a whole batch of timers or immediates before it looks at ticks and microtasks.'
      : 'The last callback threw, so Node goes on with this one before the ticks and microtasks.';
  }
  return REASONS[item.queue]({ item, before, first, time, waited, task: waiting.find((each) => !inCheckpoint(each)) });
}

// A task that does not give the loop back for this many steps is taken to starve what is ready.
const LONG_TASK = 200;

// Returns the items that the running task starves at `position`, and a sentence, or null.
function starvationAt(position, waiting) {
  const itemAt = (index) => story.items[story.steps[index].running];
  const beginsTask = (index) => story.steps[index].running !== story.steps[index - 1].running && !inCheckpoint(itemAt(index));
  let [start, end] = [position, position + 1];
  while (start > 0 && !beginsTask(start)) start--;
  while (end < story.steps.length && !beginsTask(end)) end++;
  const isEndless = story.wasCut && end === story.steps.length && end - start >= LONG_TASK;
  if (position - start < (isEndless ? 20 : LONG_TASK)) return null;

  const running = itemAt(position);
  const isBehind = (item) => !inCheckpoint(item) || (inCheckpoint(running) && item.queue !== running.queue && item.parent !== story.steps[position].running);
  const items = waiting.filter((item) => isBehind(item) && (isEndless || !(item.due > story.steps[position].time)));
  if (items.length === 0) return null;
  const counts = new Map();
  for (let index = Math.max(start, position - LONG_TASK); index <= position; index++) {
    const line = inCheckpoint(running) ? itemAt(index)?.line : story.steps[index].line;
    if (line > 0) counts.set(line, (counts.get(line) ?? 0) + 1);
  }
  const line = [...counts].sort((a, b) => b[1] - a[1])[0]?.[0] ?? 0;
  const cause = !inCheckpoint(running) ? `The loop at line ${line} keeps the thread`
    : `Line ${line} keeps queueing ${running.queue === 'ticks' ? 'ticks' : 'microtasks'}`;
  const fate = `is starving. It cannot run until that ends${items[0].due === null ? '' : `, though it is due at ${milliseconds(items[0].due)}`}`;
  return { items, line, sentence: `${cause}, so the ${nameOf(items[0])} ${fate}.` };
}
