// Node's `events`.
(host) => {
  'use strict';
  const { Error, Map, Object, Promise, RangeError, String, Symbol, WeakMap } = globalThis;
  const errorMonitor = Symbol('events.errorMonitor');
  const captureRejectionSymbol = Symbol.for('nodejs.rejection');

  // Old code calls the constructor as a function, or not at all, so the state is made on first use.
  const states = new WeakMap();
  const stateOf = (emitter) => states.get(emitter) ?? states.set(emitter, { lists: new Map() }).get(emitter);
  const listOf = (emitter, type) => stateOf(emitter).lists.get(type) ?? [];

  function EventEmitter(options) {
    stateOf(this).captures = options?.captureRejections ?? EventEmitter.captureRejections;
  }

  function add(emitter, type, listener, atFront) {
    host.check(listener, 'function', 'listener');
    const { lists } = stateOf(emitter);
    if (lists.has('newListener')) emitter.emit('newListener', type, listener.listener ?? listener);
    const list = lists.get(type) ?? lists.set(type, []).get(type);
    if (atFront) list.unshift(listener);
    else list.push(listener);
    const most = emitter.getMaxListeners();
    if (most > 0 && list.length > most && !list.hasWarned) {
      list.hasWarned = true;
      host.warn(`Possible EventEmitter memory leak detected. ${list.length} ${String(type)} listeners added.`, 'MaxListenersExceededWarning');
    }
    return emitter;
  }

  function onlyOnce(emitter, type, listener) {
    host.check(listener, 'function', 'listener');
    let hasRun = false;
    const wrapper = (...values) => {
      if (hasRun) return undefined;
      hasRun = true;
      emitter.removeListener(type, wrapper);
      return listener.apply(emitter, values);
    };
    return Object.assign(wrapper, { listener });
  }

  function captureRejection(emitter, result, type, values) {
    result.then(undefined, (error) => host.process.nextTick(() => {
      if (emitter[captureRejectionSymbol]) emitter[captureRejectionSymbol](error, type, ...values);
      else emitter.emit('error', error);
    }));
  }

  const methods = Object.assign(EventEmitter.prototype, {
    addListener(type, listener) { return add(this, type, listener, false); },
    prependListener(type, listener) { return add(this, type, listener, true); },
    once(type, listener) { return this.on(type, onlyOnce(this, type, listener)); },
    prependOnceListener(type, listener) { return this.prependListener(type, onlyOnce(this, type, listener)); },

    removeListener(type, listener) {
      host.check(listener, 'function', 'listener');
      const list = listOf(this, type);
      let index = list.length - 1;
      while (index >= 0 && list[index] !== listener && list[index].listener !== listener) index--;
      if (index < 0) return this;
      const [removed] = list.splice(index, 1);
      if (list.length === 0) stateOf(this).lists.delete(type);
      if (stateOf(this).lists.has('removeListener')) this.emit('removeListener', type, removed.listener ?? removed);
      return this;
    },

    removeAllListeners(...types) {
      for (const type of types.length > 0 ? [types[0]] : [...this.eventNames().filter((each) => each !== 'removeListener'), 'removeListener']) {
        for (const listener of this.rawListeners(type).reverse()) this.removeListener(type, listener);
      }
      return this;
    },

    emit(type, ...values) {
      if (type === 'error') this.emit(errorMonitor, ...values);
      const listeners = [...listOf(this, type)];
      if (type === 'error' && listeners.length === 0) {
        throw values[0] instanceof Error ? values[0]
          : host.error(Error, 'ERR_UNHANDLED_ERROR', `Unhandled error. (${host.inspectQuoted(values[0])})`, { context: values[0] });
      }
      for (const listener of listeners) {
        const result = listener.apply(this, values);
        if (stateOf(this).captures && type !== 'error' && result?.then) captureRejection(this, result, type, values);
      }
      return listeners.length > 0;
    },

    rawListeners(type) { return [...listOf(this, type)]; },
    listeners(type) { return listOf(this, type).map((each) => each.listener ?? each); },
    listenerCount(type) { return listOf(this, type).length; },
    eventNames() { return [...stateOf(this).lists.keys()]; },
    getMaxListeners() { return stateOf(this).most ?? EventEmitter.defaultMaxListeners; },
    setMaxListeners(most) {
      host.check(most, 'number', 'n');
      if (!(most >= 0)) throw host.error(RangeError, 'ERR_OUT_OF_RANGE', `The value of "n" is out of range. It must be >= 0. Received ${most}`);
      stateOf(this).most = most;
      return this;
    },
  });
  Object.assign(methods, { on: methods.addListener, off: methods.removeListener });

  // Listens to an emitter or an `EventTarget` until the returned function is called, or it fails.
  function follow(source, type, signal, onEvent, onFailure) {
    host.checkSignal(signal);
    if (signal?.aborted) throw host.abortError(signal);
    const isEmitter = typeof source.on === 'function';
    const fail = (error) => {
      stop();
      onFailure(error);
    };
    const abort = () => fail(host.abortError(signal));
    const change = (ofEmitter, ofTarget) => {
      source[isEmitter ? ofEmitter : ofTarget](type, onEvent);
      if (isEmitter && type !== 'error') source[ofEmitter]('error', fail);
      signal?.[ofTarget]('abort', abort);
    };
    const stop = () => change('removeListener', 'removeEventListener');
    change('on', 'addEventListener');
    return stop;
  }

  async function once(source, type, options) {
    return new Promise((resolve, reject) => {
      const stop = follow(source, type, options?.signal, (...values) => {
        stop();
        resolve(values);
      }, reject);
    });
  }

  function on(source, type, options) {
    const [events, readers] = [[], []];
    let failure = null;
    let isDone = false;
    const finish = () => {
      isDone = true;
      stop();
      for (const reader of readers.splice(0)) reader.resolve({ value: undefined, done: true });
      return Promise.resolve({ value: undefined, done: true });
    };
    const give = (...value) => (readers.length > 0 ? readers.shift().resolve({ value, done: false }) : events.push(value));
    const stop = follow(source, type, options?.signal, give, (error) => {
      if (readers.length > 0) readers.shift().reject(error);
      else failure = [error];
      finish();
    });
    return {
      next() {
        if (events.length > 0) return Promise.resolve({ value: events.shift(), done: false });
        if (failure?.length > 0) return Promise.reject(failure.pop());
        if (isDone) return finish();
        readers.push(host.withResolvers());
        return readers.at(-1).promise;
      },
      return: finish,
      [Symbol.asyncIterator]() { return this; },
    };
  }

  host.modules.events = Object.assign(EventEmitter, {
    EventEmitter, once, on, errorMonitor, captureRejectionSymbol, captureRejections: false, defaultMaxListeners: 10,
    listenerCount: (emitter, type) => emitter.listenerCount(type),
    getEventListeners: (source, type) => (typeof source.on === 'function' ? source.listeners(type) : host.events.listenersOf(source, type)),
  });
}
