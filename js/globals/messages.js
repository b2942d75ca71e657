// `MessageChannel`, with a browser's order or Node's, and `postMessage` to the window.
(host) => {
  'use strict';
  const { Map, Set, WeakMap } = globalThis;
  const { Event, EventTarget, MessageEvent, defineHandler, dispatch, fire, isHeard } = host.events;
  const { isBrowser } = host;
  const CLOSING = {};
  const states = new WeakMap();
  let lastNumber = 0;

  function deliverOne(state) {
    // Node stops a port when its last listener is removed, and the messages wait for the next one.
    if (!isBrowser && state.wasHeard && state.inbox[0] !== CLOSING && !isHeard(state.port, 'message')) {
      state.isStarted = false;
      return ready.delete(state);
    }
    const message = state.inbox.shift();
    if (message === CLOSING) return close(state);
    if (!message) return undefined;
    if (host.explains) host.begin(message.item);
    const event = new MessageEvent('message', { data: message.data });
    return isBrowser ? fire(state.port, event) : dispatch(state.port, event, true);
  }

  // Node empties one port after another, in the order that they were made. A port that gets a message
  // after its turn waits for the next poll phase.
  const ready = new Set();
  let cursor = 0;
  let isPolling = false;
  function poll() {
    let next = null;
    for (const state of ready) {
      if (state.inbox.length === 0) ready.delete(state);
      else if (state.number >= cursor && !(next?.number < state.number)) next = state;
      if (next?.number === cursor) break;
    }
    cursor = next?.number ?? 0;
    isPolling = ready.size > 0;
    if (!next) return isPolling && host.setImmediate(() => host.post(poll));
    host.post(poll);
    return deliverOne(next);
  }

  function wake(state) {
    if (isBrowser) return host.post(deliverOne, state);
    ready.add(state);
    if (!isPolling) host.post(poll);
    isPolling = true;
    return undefined;
  }

  function start(port) {
    const state = states.get(port);
    state.wasHeard ||= isHeard(port, 'message');
    if (state.isStarted) return;
    state.isStarted = true;
    for (let count = state.inbox.length; count > 0; count--) wake(state);
  }

  function receive(state, message) {
    if (state.isClosed) return;
    if (host.explains && message !== CLOSING) message.item = host.show('tasks', 'message');
    state.inbox.push(message);
    if (state.isStarted || message === CLOSING && state.inbox.length === 1) wake(state);
  }

  // What the port has sent still arrives, and then the other end closes.
  function close(state) {
    if (state.isClosed) return;
    state.isClosed = true;
    for (const message of state.inbox.splice(0)) if (host.explains && message !== CLOSING) host.hide(message.item);
    receive(state.other, CLOSING);
    if (!isBrowser) host.queueClose(host.shown(() => dispatch(state.port, new Event('close'), true), 'closing', "a port's 'close'"));
  }

  class MessagePort extends EventTarget {
    #wrappers = new Map();

    constructor() {
      super();
      states.set(this, { port: this, number: ++lastNumber, inbox: [] });
    }

    postMessage(message, transfer = []) {
      const data = host.structuredClone(message, { transfer: transfer?.transfer ?? transfer });
      if (!states.get(this).isClosed) receive(states.get(this).other, { data });
    }

    addEventListener(type, listener, options) {
      super.addEventListener(type, listener, options);
      if (type === 'message' && !isBrowser) start(this);
    }

    start() { start(this); }
    close(callback) {
      if (typeof callback === 'function') this.once('close', callback);
      close(states.get(this));
    }

    // Node's listeners get the data, and not an event.
    #listen(type, listener, once) {
      if (!this.#wrappers.has(listener)) this.#wrappers.set(listener, (event) => listener.call(this, event.data));
      super.addEventListener(type, this.#wrappers.get(listener), { once });
      if (type === 'message') start(this);
      return this;
    }
    on(type, listener) { return this.#listen(type, listener, false); }
    once(type, listener) { return this.#listen(type, listener, true); }
    addListener(type, listener) { return this.on(type, listener); }
    removeListener(type, listener) { return this.off(type, listener); }
    off(type, listener) {
      this.removeEventListener(type, this.#wrappers.get(listener));
      return this;
    }

    // A port never keeps the loop running.
    ref() {}
    unref() {}
  }
  defineHandler(MessagePort.prototype, 'message', start);

  class MessageChannel {
    port1 = new MessagePort();
    port2 = new MessagePort();

    constructor() {
      states.get(this.port1).other = states.get(this.port2);
      states.get(this.port2).other = states.get(this.port1);
    }
  }

  function postMessage(message, target, transfer) {
    const origin = typeof target === 'string' ? target : target?.targetOrigin ?? '/';
    if (origin !== '*' && origin !== '/') throw host.unavailable(`The target origin '${origin}'`);
    const data = host.structuredClone(message, { transfer: transfer ?? target?.transfer });
    host.post(host.shown(() => fire(globalThis, new MessageEvent('message', { data, source: globalThis })), 'tasks', 'postMessage'));
  }

  host.provide({ MessageChannel, MessagePort });
  host.provide({ postMessage }, 'browser');
  host.modules.worker_threads = host.only('worker_threads', { MessageChannel, MessagePort, isMainThread: true, parentPort: null });
}
