// `EventTarget` and `Event`, and the listeners of `window`.
(host) => {
  'use strict';
  const { Boolean, Map, Object, String, TypeError, WeakMap } = globalThis;
  const PHASES = { NONE: 0, CAPTURING_PHASE: 1, AT_TARGET: 2, BUBBLING_PHASE: 3 };

  // What scripts cannot see of each target and event.
  const hidden = new WeakMap();
  function inside(object, kind) {
    if (hidden.get(object)?.kind !== kind) throw host.error(TypeError, 'ERR_INVALID_ARG_TYPE', `${host.inspect(object)} is not an ${kind}`);
    return hidden.get(object);
  }
  const targetOf = (object) => inside(object ?? globalThis, 'EventTarget');
  const stateOf = (event) => inside(event, 'Event');
  // `lists` has the listeners of each type and phase, by callback, in the order that they were added.
  const makeTarget = (object) => hidden.set(object, { kind: 'EventTarget', object, parent: null, lists: new Map() });

  function cancel(state) { state.defaultPrevented ||= state.cancelable && !state.isPassive; }

  class Event {
    constructor(type, options) {
      if (arguments.length === 0) throw host.error(TypeError, 'ERR_MISSING_ARGS', 'The "type" argument must be specified');
      hidden.set(this, {
        kind: 'Event', type: String(type), bubbles: Boolean(options?.bubbles), cancelable: Boolean(options?.cancelable), composed: Boolean(options?.composed),
        target: null, currentTarget: null, eventPhase: 0, defaultPrevented: false, isTrusted: false, timeStamp: host.now(), path: null,
      });
    }

    get srcElement() { return this.target; }
    get cancelBubble() { return Boolean(stateOf(this).isStopped); }
    set cancelBubble(stops) { stateOf(this).isStopped ||= stops; }
    get returnValue() { return !this.defaultPrevented; }
    set returnValue(allows) { if (!allows) cancel(stateOf(this)); }

    stopPropagation() { stateOf(this).isStopped = true; }
    stopImmediatePropagation() { Object.assign(stateOf(this), { isStopped: true, isStoppedAtOnce: true }); }
    preventDefault() { cancel(stateOf(this)); }
    composedPath() { return stateOf(this).path?.map((each) => each.object) ?? []; }

    initEvent(type, bubbles = false, cancelable = false) {
      if (stateOf(this).path) return;
      Object.assign(stateOf(this), {
        type: String(type), bubbles: Boolean(bubbles), cancelable: Boolean(cancelable), target: null, defaultPrevented: false, isStopped: false, isStoppedAtOnce: false,
      });
    }
  }
  for (const name of ['type', 'bubbles', 'cancelable', 'composed', 'target', 'currentTarget', 'eventPhase', 'defaultPrevented', 'isTrusted', 'timeStamp']) {
    Object.defineProperty(Event.prototype, name, { get() { return stateOf(this)[name]; }, configurable: true });
  }
  Object.assign(Event, PHASES);
  Object.assign(Event.prototype, PHASES);

  const eventWith = (name, defaults) => ({
    [name]: class extends Event {
      constructor(...values) {
        super(...values);
        for (const [field, value] of Object.entries(defaults)) this[field] = values[1]?.[field] === undefined ? value : values[1][field];
      }
    },
  })[name];
  const CustomEvent = eventWith('CustomEvent', { detail: null });
  const MouseEvent = eventWith('MouseEvent', { button: 0 });
  const MessageEvent = eventWith('MessageEvent', { data: null, origin: '', source: null, ports: Object.freeze([]) });
  const ErrorEvent = eventWith('ErrorEvent', { message: '', filename: '', lineno: 0, colno: 0, error: undefined });
  const PromiseRejectionEvent = eventWith('PromiseRejectionEvent', { promise: undefined, reason: undefined });

  const capturesIn = (options) => Boolean(Object(options) === options ? options.capture : options);
  const listOf = (target, type, captures) => target.lists.get(`${captures} ${type}`);

  function callListener(callback, object, event) {
    const result = typeof callback === 'function' ? callback.call(object, event) : callback.handleEvent(event);
    if (!host.isBrowser && typeof result?.then === 'function') result.then(undefined, (error) => host.process.nextTick(() => host.uncaught(error)));
  }

  // Takes an event down to its target and up again, and yields after each listener.
  function* travel(object, event, isTrusted, beforeListener) {
    const state = stateOf(event);
    if (state.path) throw new host.DOMException('The event is already being dispatched', 'InvalidStateError');
    const path = [];
    for (let each = targetOf(object); each; each = each.parent) path.push(each);
    Object.assign(state, { path, target: path[0].object, isTrusted });
    const stops = [...[...path].reverse().map((target) => [target, true]), ...(state.bubbles ? path : [path[0]]).map((target) => [target, false])];
    for (const [target, captures] of stops) {
      if (state.isStopped) break;
      const list = listOf(target, state.type, captures);
      state.currentTarget = target.object;
      state.eventPhase = target === path[0] ? PHASES.AT_TARGET : captures ? PHASES.CAPTURING_PHASE : PHASES.BUBBLING_PHASE;
      for (const [callback, entry] of [...list ?? []]) {
        if (state.isStoppedAtOnce) break;
        if (list.get(callback) !== entry) continue;
        if (entry.once) list.delete(callback);
        beforeListener?.();
        state.isPassive = entry.passive;
        host.callAndReport(() => callListener(callback, target.object, event));
        state.isPassive = false;
        yield;
      }
    }
    Object.assign(state, { path: null, currentTarget: null, eventPhase: 0, isStopped: false, isStoppedAtOnce: false });
  }

  // As a script dispatches: no microtask runs between the listeners.
  function dispatch(object, event, isTrusted) {
    for (const listeners = travel(object, event, isTrusted); !listeners.next().done;);
    return !event.defaultPrevented;
  }

  // As a browser does from a task: the stack is empty after each listener, so a checkpoint follows it.
  function fire(object, event, afterwards) {
    let count = 0;
    const listeners = travel(object, event, true, () => count++ > 0 && host.announce('listeners', `next ${event.type} listener`));
    const goOn = () => (listeners.next().done ? afterwards?.() : host.afterCheckpoint(goOn));
    goOn();
  }

  class EventTarget {
    constructor() { makeTarget(this); }

    addEventListener(type, callback, options) {
      const target = targetOf(this);
      const captures = capturesIn(options);
      const { once, passive, signal } = Object(options);
      host.checkSignal(signal);
      if (callback === null || callback === undefined || signal?.aborted) return;
      if (Object(callback) !== callback) throw host.wrongType('listener', 'function', callback);
      const list = listOf(target, type, captures) ?? target.lists.set(`${captures} ${type}`, new Map()).get(`${captures} ${type}`);
      if (list.has(callback)) return;
      const entry = { once, passive };
      list.set(callback, entry);
      target.onListen?.();
      if (signal) host.onAbort(signal, () => list.get(callback) === entry && list.delete(callback));
    }

    removeEventListener(type, callback, options) { listOf(targetOf(this), type, capturesIn(options))?.delete(callback); }
    dispatchEvent(event) { return dispatch(this, event, false); }
  }
  const { addEventListener, removeEventListener, dispatchEvent } = EventTarget.prototype;

  // Defines a property such as `onclick`. Its handler keeps the place at which it was first set.
  function defineHandler(owner, type, onSet) {
    function callHandler(handler, object, event) {
      const isError = object === globalThis && event instanceof ErrorEvent;
      const result = isError ? handler.call(object, event.message, event.filename, event.lineno, event.colno, event.error) : handler.call(object, event);
      if (result === isError) cancel(stateOf(event));
    }
    Object.defineProperty(owner, `on${type}`, {
      configurable: true,
      get() { return targetOf(this)[`on${type}`]?.handler ?? null; },
      set(handler) {
        const target = targetOf(this);
        const slot = target[`on${type}`] ??= { listener: (event) => callHandler(slot.handler, target.object, event) };
        slot.handler = typeof handler === 'function' ? handler : null;
        (slot.handler ? addEventListener : removeEventListener).call(this, type, slot.listener);
        onSet?.(target.object);
      },
    });
  }

  const listenersOf = (object, type) => [true, false].flatMap((captures) => [...listOf(targetOf(object), type, captures)?.keys() ?? []]);
  const isHeard = (object, type) => listenersOf(object, type).length > 0;
  host.events = { Event, EventTarget, MessageEvent, MouseEvent, ErrorEvent, PromiseRejectionEvent, targetOf, dispatch, fire, defineHandler, listenersOf, isHeard };

  makeTarget(globalThis);
  for (const type of ['click', 'error', 'load', 'message', 'unhandledrejection', 'rejectionhandled']) defineHandler(globalThis, type);
  host.provide({ Event, CustomEvent, EventTarget, MessageEvent });
  host.provide({ window: globalThis, self: globalThis, MouseEvent, ErrorEvent, PromiseRejectionEvent, addEventListener, removeEventListener, dispatchEvent }, 'browser');
}
