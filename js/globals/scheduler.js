// `queueMicrotask`, frames, idle callbacks, and `scheduler` with its `TaskController`.
(host) => {
  'use strict';
  const { Map, Math, Number, Object, Promise, Set, TypeError, WeakMap } = globalThis;
  const { Event, defineHandler, dispatch } = host.events;
  const { AbortController, AbortSignal } = host.abort;
  // In the order of `tl::Priority`.
  const PRIORITIES = ['user-blocking', 'user-visible', 'background'];

  function checkPriority(priority) {
    if (!PRIORITIES.includes(priority)) throw new TypeError(`the priority must be one of ${PRIORITIES.join(', ')}`);
  }

  // A task's priority and signal follow its awaits, for `scheduler.yield` to find. `origin` is a
  // `{ priority, signal }`, where a missing priority is the signal's.
  const contexts = new WeakMap();
  function runWithin(origin, callback) {
    if (!host.mayYield) return callback();
    const known = contexts.get(origin.signal ?? PRIORITIES) ?? contexts.set(origin.signal ?? PRIORITIES, {}).get(origin.signal ?? PRIORITIES);
    origin.context = known[origin.priority] ??= host.makeContext(origin);
    host.enterContext(origin.context);
    try {
      return callback();
    } finally {
      host.enterContext(undefined);
    }
  }

  const signalStates = new WeakMap();
  class TaskSignal extends AbortSignal {
    constructor() {
      super();
      signalStates.set(this, { priority: 'user-visible', tasks: new Set(), followers: [] });
    }

    get priority() { return signalStates.get(this).priority; }

    static any(sources, { priority = 'user-visible' } = {}) {
      const signal = host.anySignal(TaskSignal, sources);
      if (!signalStates.has(priority)) checkPriority(priority);
      const root = signalStates.get(priority)?.root ?? priority;
      Object.assign(signalStates.get(signal), { priority: priority.priority ?? priority, root });
      signalStates.get(root)?.followers.push(signal);
      return signal;
    }
  }
  defineHandler(TaskSignal.prototype, 'prioritychange');

  class TaskPriorityChangeEvent extends Event {
    constructor(type, options) {
      super(type, options);
      this.previousPriority = options.previousPriority;
    }
  }

  function changePriority(signal, priority) {
    const state = signalStates.get(signal);
    if (state.isChanging) throw new host.DOMException('The priority is already being changed', 'NotAllowedError');
    const previousPriority = state.priority;
    if (priority === previousPriority) return;
    Object.assign(state, { priority, isChanging: true });
    for (const task of [...state.tasks]) enqueue(task);
    dispatch(signal, new TaskPriorityChangeEvent('prioritychange', { previousPriority }), true);
    for (const follower of state.followers) changePriority(follower, priority);
    state.isChanging = false;
  }

  class TaskController extends AbortController {
    static signalKind() { return TaskSignal; }

    constructor({ priority = 'user-visible' } = {}) {
      checkPriority(priority);
      super();
      signalStates.get(this.signal).priority = priority;
    }

    setPriority(priority) {
      checkPriority(priority);
      changePriority(this.signal, priority);
    }
  }

  // Each waiting task has a ticket in one of the loop's queues. A task whose priority changes keeps
  // its age, so a ticket runs the oldest task of its line, which may be another.
  const lines = new Map();
  let lastAge = 0;

  function leaveLine(task) {
    if (task.ticket) task.ticket.task = null;
    if (host.explains && task.item !== undefined) host.hide(task.item);
    task.ticket = task.line = null;
    signalStates.get(task.origin.signal)?.tasks.delete(task);
  }

  function enqueue(task) {
    leaveLine(task);
    const { origin, yields } = task;
    const priority = origin.priority ?? origin.signal.priority;
    const line = task.line = lines.get(priority + yields) ?? lines.set(priority + yields, []).get(priority + yields);
    task.age ??= ++lastAge;
    line.isUnsorted ||= line.at(-1)?.age > task.age;
    line.push(task);
    task.ticket = { task };
    if (!origin.priority) signalStates.get(origin.signal).tasks.add(task);
    const queue = priority !== 'user-visible' ? priority : yields ? 'yields' : 'tasks';
    if (host.explains) task.item = host.show(queue, yields ? 'scheduler.yield' : 'scheduler.postTask');
    (yields ? host.yield : host.post)(redeem, task.ticket, PRIORITIES.indexOf(priority));
  }

  function redeem({ task: holder }) {
    if (!holder) return;
    const { line } = holder;
    if (line.isUnsorted) line.sort((a, b) => a.age - b.age).isUnsorted = false;
    while (line[0].line !== line) line.shift();
    const oldest = line.shift();
    [holder.ticket, oldest.ticket] = [oldest.ticket, holder.ticket];
    holder.ticket.task = holder;
    leaveLine(oldest);
    if (host.explains) host.begin(oldest.item);
    oldest.run();
  }

  // `run` is given a function that ends the signal's hold on the promise.
  function schedule(origin, yields, delay, reject, run) {
    const { signal } = origin;
    if (signal?.aborted) return reject(signal.reason);
    const task = { origin, yields, run: () => run(() => forget?.()) };
    const timer = delay > 0 ? host.after(enqueue, task, delay) : 0;
    const forget = signal && host.onAbort(signal, () => {
      host.clear(timer);
      leaveLine(task);
      reject(signal.reason);
    });
    if (!(delay > 0)) enqueue(task);
    else if (host.explains) task.item = host.show('timers', 'scheduler.postTask', delay);
  }

  const postTask = (callback, { priority, delay = 0, signal } = {}) => new Promise((resolve, reject) => {
    host.check(callback, 'function', 'callback');
    host.checkSignal(signal);
    if (priority !== undefined) checkPriority(priority);
    if (!(delay >= 0 && delay < Infinity)) throw new TypeError('the delay must be a number that is not negative');
    const origin = { priority: priority ?? (signalStates.has(signal) ? undefined : 'user-visible'), signal };
    schedule(origin, false, Number(delay), reject, (finish) => {
      let result;
      const failure = host.attempt(() => { result = runWithin(origin, callback); });
      // As in Chromium, the task's microtasks run before its promise is settled.
      host.afterCheckpoint(() => {
        finish();
        if (failure) reject(failure[0]);
        else resolve(result);
      });
    });
  });

  const schedulerYield = () => new Promise((resolve, reject) => {
    schedule(host.contextState() ?? { priority: 'user-visible' }, true, 0, reject, (finish) => (finish(), resolve()));
  });

  // Each kind of callback has its own small ids. `start` is given a function and its argument, and returns the loop's id.
  function withIds(queue, label, start, call) {
    const waiting = new Map();
    let lastId = 0;
    const run = (id, ...values) => {
      const { callback, item } = waiting.get(id);
      waiting.delete(id);
      if (host.explains) host.begin(item);
      call(callback, ...values);
    };
    const request = (callback, options) => {
      host.check(callback, 'function', 'callback');
      waiting.set(++lastId, { callback, loopId: start(run, lastId, Number(options?.timeout ?? 0)), item: host.explains && host.show(queue, label) });
      return lastId;
    };
    const cancel = (id) => {
      const entry = waiting.get(id | 0);
      if (!waiting.delete(id | 0)) return;
      host.clear(entry.loopId);
      if (host.explains) host.hide(entry.item);
    };
    return [request, cancel];
  }

  const [requestAnimationFrame, cancelAnimationFrame] = withIds('frames', 'requestAnimationFrame', host.requestFrame, (callback, time) => callback(time));
  const [requestIdleCallback, cancelIdleCallback] = withIds('idle', 'requestIdleCallback', host.requestIdle, (callback, remaining, didTimeout) => {
    const end = host.now() + remaining;
    runWithin({ priority: 'background' }, () => callback({ didTimeout, timeRemaining: () => Math.max(end - host.now(), 0) }));
  });

  host.provide({
    queueMicrotask(callback) {
      host.check(callback, 'function', 'callback');
      host.queueMicrotask(host.shown(callback, 'microtasks', 'queueMicrotask'), host.mayYield ? host.contextState()?.context : undefined);
    },
  });
  host.provide({
    requestAnimationFrame, cancelAnimationFrame, requestIdleCallback, cancelIdleCallback, TaskController, TaskSignal, TaskPriorityChangeEvent,
    scheduler: host.only('scheduler', { postTask, yield: schedulerYield }),
  }, 'browser');
}
