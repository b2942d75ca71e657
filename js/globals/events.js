// `EventTarget` and `Event`, and the listeners of `window`.
(host) => {
  'use strict';
  const { Boolean, Error, Map, Object, String, TypeError, WeakMap } = globalThis;
  let lastKey = 0;

  // What scripts cannot see of each target and event.
  const hidden = new WeakMap();
  function inside(object, kind) {
    if (hidden.get(object)?.kind !== kind) throw new TypeError(`${host.inspect(object)} is not an ${kind}`);
    return hidden.get(object);
  }
  const targetOf = (object) => inside(object ?? globalThis, 'EventTarget');
  const makeTarget = (object) =>
    hidden.set(object, { kind: 'EventTarget', object, node: host.makeNode(), listeners: new Map(), keys: new Map() });

  class Event {
    target = null;
    currentTarget = null;
    eventPhase = 0;
    defaultPrevented = false;
    isTrusted = false;

    constructor(type, { bubbles = false, cancelable = false } = {}) {
      Object.assign(this, { type: String(type), bubbles, cancelable });
      hidden.set(this, { kind: 'Event', stopped: 0 });
    }

    stopPropagation() { inside(this, 'Event').stopped ||= 1; }
    stopImmediatePropagation() { inside(this, 'Event').stopped = 2; }
    preventDefault() { this.defaultPrevented ||= Boolean(this.cancelable) && !inside(this, 'Event').passive; }
  }

  class CustomEvent extends Event {
    constructor(type, options = {}) {
      super(type, options);
      this.detail = options.detail ?? null;
    }
  }

  function pathFrom(target) {
    const path = [];
    for (let each = target; each; each = each.parent) path.push(each);
    return path;
  }

  function dispatch(object, event, byUser) {
    const state = inside(event, 'Event');
    if (state.path) throw new Error('the event is already being dispatched');
    event.target = object ?? globalThis;
    event.isTrusted = byUser;
    // A user's click finds its path when its turn comes.
    state.path = byUser ? null : pathFrom(targetOf(object));
    host.dispatch(targetOf(object).node, event, event.type, event.bubbles, byUser);
    Object.assign(state, { path: null, stopped: 0 });
    Object.assign(event, { currentTarget: null, eventPhase: 0 });
    return !event.defaultPrevented;
  }

  function removeListener(target, key) {
    const { id, keys, listener } = target.listeners.get(key);
    host.unlisten(target.node, id);
    target.listeners.delete(key);
    keys.delete(listener);
  }

  // Each listener's key, among those of one type and phase.
  function keysOf(target, type, options) {
    const capture = Boolean(typeof options === 'object' ? options?.capture : options);
    const name = `${capture} ${type}`;
    if (!target.keys.has(name)) target.keys.set(name, new Map());
    return { keys: target.keys.get(name), capture };
  }

  host.howStopped = (event) => hidden.get(event).stopped;
  host.deliver = (event, key, eventPhase) => {
    const state = hidden.get(event);
    state.path ??= pathFrom(targetOf(event.target));
    const target = state.path.find((each) => each.listeners.has(key));
    const { listener, once, passive } = target.listeners.get(key);
    state.passive = passive;
    if (once) removeListener(target, key);
    Object.assign(event, { currentTarget: target.object, eventPhase });
    if (typeof listener === 'function') listener.call(target.object, event);
    else listener.handleEvent(event);
  };

  class EventTarget {
    constructor() { makeTarget(this); }

    addEventListener(type, listener, options) {
      if (options?.signal) throw host.unavailable("A listener's signal");
      const target = targetOf(this);
      const { keys, capture } = keysOf(target, type, options);
      if (!listener || keys.has(listener)) return;
      const key = ++lastKey;
      keys.set(listener, key);
      const id = host.listen(target.node, String(type), key, capture);
      target.listeners.set(key, { id, keys, listener, once: options?.once, passive: options?.passive });
    }

    removeEventListener(type, listener, options) {
      const key = keysOf(targetOf(this), type, options).keys.get(listener);
      if (key) removeListener(targetOf(this), key);
    }

    dispatchEvent(event) { return dispatch(this, event, false); }
  }

  const { addEventListener, removeEventListener, dispatchEvent } = EventTarget.prototype;

  // Defines a property such as `onclick`. Its handler keeps the place at which it was first set.
  function defineHandler(owner, type, argumentsOf = (event) => [event]) {
    Object.defineProperty(owner, `on${type}`, {
      get() { return targetOf(this)[`on${type}`]?.handler ?? null; },
      set(handler) {
        const target = targetOf(this);
        const slot = target[`on${type}`] ??= { listener: (event) => slot.handler.apply(target.object, argumentsOf(event)) };
        slot.handler = typeof handler === 'function' ? handler : null;
        (slot.handler ? addEventListener : removeEventListener).call(this, type, slot.listener);
      },
    });
  }

  const keysFor = (object, type) => [...keysOf(targetOf(object), type, false).keys.values()];
  host.windowListens = (type) => keysFor(globalThis, type).length > 0;
  // The listeners are called directly, so that an error in one is not reported to them again.
  host.tellWindow = (type, fields) => {
    const event = Object.assign(new Event(type, { cancelable: true }), fields, { target: globalThis });
    const keys = keysFor(globalThis, type);
    for (const key of keys) {
      if (targetOf().listeners.has(key)) host.deliver(event, key, 2);
    }
    return keys.length > 0;
  };
  host.events = { targetOf, dispatch, defineHandler, keysFor };

  makeTarget(globalThis);
  for (const type of ['click', 'load', 'unhandledrejection', 'rejectionhandled']) defineHandler(globalThis, type);
  defineHandler(globalThis, 'error', ({ message, lineno, error }) => [message, host.file, lineno, 0, error]);
  Object.assign(globalThis, { Event, CustomEvent, EventTarget, addEventListener, removeEventListener, dispatchEvent, window: globalThis });
}
