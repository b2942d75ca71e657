// Timers and immediates, with Node's objects or a browser's ids, and `timers/promises`.
(host) => {
  'use strict';
  const { Map, Number, Promise, Symbol } = globalThis;
  const { explains, isBrowser } = host;
  const LONGEST = 2 ** 31 - 1;
  // The timers whose ids a script has seen, until they end.
  const byId = new Map();
  let lastId = 0;

  function showTimer(label, delay) {
    const length = isBrowser ? delay | 0 : delay >= 1 && delay <= LONGEST ? delay : 1;
    return length >= 1 ? host.show('timers', label, length) : host.show('tasks', label);
  }

  // Node's own names have an underscore, and its tests read them.
  class Handle {
    constructor(callback, values) {
      this._onTimeout = callback;
      this._timerArgs = values?.length > 0 ? values : undefined;
      this._destroyed = false;
      this._referenced = true;
      this._loopId = 0;
      this._id = 0;
      this._item = 0;
    }

    ref() { return setReferenced(this, true); }
    unref() { return setReferenced(this, false); }
    hasRef() { return this._referenced; }
  }

  class Immediate extends Handle {
    hasRef() { return this._referenced && !this._destroyed; }
  }

  class Timeout extends Handle {
    constructor(label, callback, delay, values, repeats) {
      super(callback, values);
      this._idleTimeout = isBrowser || (delay >= 1 && delay <= LONGEST) ? delay : 1;
      this._repeat = repeats ? this._idleTimeout : null;
      this._loopId = host.setTimer(run, this, delay, repeats);
      if (explains) this._item = showTimer(label, delay);
    }

    // The loop forgets a timer that has run, and so that one is set anew.
    refresh() {
      if (this._onTimeout === null) return this;
      if (!host.refresh(this._loopId)) this._loopId = host.setTimer(run, this, this._idleTimeout, false);
      if (explains) this._item = host.showAgain(this._item);
      this._destroyed = false;
      if (running === this) running = null;
      return setReferenced(this, this._referenced);
    }

    close() { return clear(this); }
    [Symbol.toPrimitive]() { return idOf(this); }
  }

  function idOf(handle) {
    handle._id ||= ++lastId;
    if (!handle._destroyed) byId.set(handle._id, handle);
    return handle._id;
  }

  function setReferenced(handle, referenced) {
    handle._referenced = referenced;
    host.setReferenced(handle._loopId, referenced);
    return handle;
  }

  function end(handle) {
    handle._destroyed = true;
    if (handle._id !== 0) byId.delete(handle._id);
  }

  function clear(handle) {
    host.clear(handle._loopId);
    handle._onTimeout = null;
    if (explains) host.hide(handle._item);
    end(handle);
    return handle;
  }

  // The handle whose callback is running, unless that has refreshed it.
  let running = null;
  function run(handle) {
    if (explains) host.begin(handle._item);
    if (explains && handle instanceof Timeout && handle._repeat !== null) handle._item = host.showAgain(handle._item);
    if (handle instanceof Immediate) end(handle);
    const repeated = Boolean(handle._repeat);
    running = handle;
    try {
      if (handle._onTimeout === null) clear(handle);
      else handle._onTimeout.apply(isBrowser ? globalThis : handle, handle._timerArgs);
    } finally {
      if (repeated && !handle._repeat) clear(handle);
      else if (running === handle && (handle._repeat ?? null) === null) end(handle);
    }
  }

  function checked(callback) {
    if (typeof callback === 'function') return callback;
    if (!isBrowser) throw host.wrongType('callback', 'function', callback);
    const code = `${callback}`;
    return () => (0, eval)(code);
  }

  function startTimer(label, callback, delay, values, repeats) {
    if (delay > LONGEST && !isBrowser) {
      host.warn(`${delay} does not fit into a 32-bit signed integer.\nTimeout duration was set to 1.`, 'TimeoutOverflowWarning');
    }
    return new Timeout(label, callback, delay, values, repeats);
  }

  function startImmediate(callback, values) {
    const handle = new Immediate(callback, values);
    handle._loopId = host.setImmediate(run, handle);
    if (explains) handle._item = host.show(isBrowser ? 'tasks' : 'immediates', 'setImmediate');
    return handle;
  }

  const forScript = isBrowser ? idOf : (handle) => handle;
  const clearer = (Kind) => (given) => {
    const handle = given instanceof Handle ? given : byId.get(isBrowser ? given | 0 : typeof given === 'object' || typeof given === 'symbol' ? 0 : Number(given));
    if (handle instanceof Kind) clear(handle);
  };
  const timers = {
    setTimeout: (callback, delay, ...values) => forScript(startTimer('setTimeout', checked(callback), delay * 1, values, false)),
    setInterval: (callback, delay, ...values) => forScript(startTimer('setInterval', checked(callback), delay * 1, values, true)),
    clearTimeout: clearer(Timeout),
    clearInterval: clearer(Timeout),
  };
  const immediates = {
    setImmediate: (callback, ...values) => forScript(startImmediate(checked(callback), values)),
    clearImmediate: clearer(Immediate),
  };

  function checkOptions(options) {
    host.check(options, 'object', 'options');
    host.checkSignal(options.signal);
    host.check(options.ref ?? true, 'boolean', 'options.ref');
    if (options.signal?.aborted) throw host.abortError(options.signal);
  }

  // `start` is given the callback, and returns a handle.
  function wait(start, value, options = {}) {
    const { promise, resolve, reject } = host.withResolvers();
    try {
      checkOptions(options);
    } catch (error) {
      return Promise.reject(error);
    }
    const handle = start(() => resolve(value));
    if (options.ref === false) handle.unref();
    const { signal } = options;
    if (!signal) return promise;
    const cancel = () => handle._destroyed || (clear(handle), reject(host.abortError(signal)));
    signal.addEventListener('abort', cancel);
    // It settles as many microtasks later as Node's does.
    return promise.then().finally(() => signal.removeEventListener('abort', cancel)).then();
  }

  const promises = {
    setTimeout: (delay, value, options) => wait((callback) => startTimer('setTimeout', callback, delay * 1), value, options),
    setImmediate: (value, options) => wait(startImmediate, value, options),

    async* setInterval(delay, value, options = {}) {
      checkOptions(options);
      const { signal } = options;
      let due = 0;
      let wake = null;
      const handle = startTimer('setInterval', () => (due++, wake?.()), delay * 1, undefined, true);
      if (options.ref === false) handle.unref();
      const cancel = () => (clear(handle), wake?.());
      signal?.addEventListener('abort', cancel);
      try {
        while (!signal?.aborted) {
          if (due === 0) await new Promise((resolve) => { wake = resolve; });
          for (; due > 0; due--) yield value;
        }
        throw host.abortError(signal);
      } finally {
        clear(handle);
        signal?.removeEventListener('abort', cancel);
      }
    },

    scheduler: { wait: (delay, options) => promises.setTimeout(delay, undefined, options), yield: () => promises.setImmediate() },
  };
  const custom = Symbol.for('nodejs.util.promisify.custom');
  timers.setTimeout[custom] = promises.setTimeout;
  immediates.setImmediate[custom] = promises.setImmediate;

  host.startTimer = startTimer;
  host.modules['timers/promises'] = host.only('timers/promises', promises);
  host.modules.timers = host.only('timers', { ...timers, ...immediates, promises: host.modules['timers/promises'] });
  host.provide(timers);
  host.provide(immediates, 'node');
}
