// Timers, microtasks, frames, idle callbacks and `scheduler`.
(host) => {
  'use strict';
  const { Date, Math, Number, Object, Promise, Symbol, TypeError } = globalThis;
  const PRIORITIES = ['user-blocking', 'user-visible', 'background'];

  class Handle {
    #start;
    #id;
    #referenced = true;
    #cleared = false;

    constructor(start) {
      this.#start = start;
      this.#id = start(this);
    }

    ref() { return this.#setReferenced(true); }
    unref() { return this.#setReferenced(false); }
    hasRef() { return this.#referenced; }
    [Symbol.toPrimitive]() { return this.#id; }

    close() {
      this.#cleared = true;
      host.clear(this.#id);
      return this;
    }

    #setReferenced(referenced) {
      this.#referenced = referenced;
      host.setReferenced(this.#id, referenced);
      return this;
    }

    // The loop forgets a timer that has run, and so that one is set anew.
    static refresh(handle) {
      if (handle.#cleared || host.refresh(handle.#id)) return handle;
      handle.#id = handle.#start(handle);
      return handle.#setReferenced(handle.#referenced);
    }
  }

  class Immediate extends Handle {}
  class Timeout extends Handle {
    refresh() { return Handle.refresh(this); }
  }

  function schedule(Kind, callback, values, start) {
    // A browser takes what is not a function for source code.
    if (host.profile === 'browser') return start(() => (typeof callback === 'function' ? callback(...values) : (0, eval)(`${callback}`)));
    host.checkFunction(callback);
    return new Kind((handle) => start(() => callback.apply(handle, values)));
  }

  const setTimer = (repeats) => (callback, delay, ...values) =>
    schedule(Timeout, callback, values, (run) => host.setTimer(run, Number(delay), repeats));
  const clearer = (Kind) => (handle) => {
    if (handle instanceof Kind) handle.close();
    else if (typeof handle === 'number' || typeof handle === 'string') host.clear(handle);
  };

  function postTask(callback, { priority = 'user-visible', delay = 0, signal } = {}) {
    return new Promise((resolve, reject) => {
      host.checkFunction(callback);
      if (signal !== undefined) throw host.unavailable('The signal of scheduler.postTask');
      if (!PRIORITIES.includes(priority)) throw new TypeError(`the priority must be one of ${PRIORITIES.join(', ')}`);
      let settle = resolve;
      let result;
      const run = () => {
        try {
          result = callback();
        } catch (error) {
          [settle, result] = [reject, error];
        }
      };
      host.postTask(run, () => settle(result), priority, Number(delay));
    });
  }

  Object.assign(globalThis, {
    setTimeout: setTimer(false),
    setInterval: setTimer(true),
    setImmediate: (callback, ...values) => schedule(Immediate, callback, values, host.setImmediate),
    clearTimeout: clearer(Timeout),
    clearInterval: clearer(Timeout),
    clearImmediate: clearer(Immediate),
    queueMicrotask(callback) {
      host.checkFunction(callback);
      host.queueMicrotask(callback);
    },
    requestAnimationFrame(callback) {
      host.checkFunction(callback);
      return host.requestFrame(callback);
    },
    requestIdleCallback(callback, { timeout = 0 } = {}) {
      host.checkFunction(callback);
      return host.requestIdle((remaining, didTimeout) => {
        const end = host.now() + remaining;
        callback({ didTimeout, timeRemaining: () => Math.max(end - host.now(), 0) });
      }, Number(timeout));
    },
    cancelAnimationFrame: (id) => void host.clear(id),
    cancelIdleCallback: (id) => void host.clear(id),
    scheduler: host.only('scheduler', { postTask, yield: () => new Promise((resolve) => host.yield(resolve)) }),
    performance: host.only('performance', { now: () => host.now() }),
  });

  if (host.isSimulated()) {
    const origin = Date.now();
    const now = () => origin + Math.floor(host.now());
    Date.now = now;
    globalThis.Date = new Proxy(Date, {
      apply: () => new Date(now()).toString(),
      construct: (target, values, made) => Reflect.construct(target, values.length > 0 ? values : [now()], made),
    });
  }
}
