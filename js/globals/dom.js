// Just enough of a page for events, a user's click and `MutationObserver`.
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
    hidden.set(object, { kind: 'EventTarget', object, node: host.makeNode(), listeners: new Map(), keys: new Map(), observers: 0 });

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
    preventDefault() { this.defaultPrevented ||= Boolean(this.cancelable); }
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
    const { listener, once } = target.listeners.get(key);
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
      target.listeners.set(key, { id: host.listen(target.node, String(type), key, capture), keys, listener, once: options?.once });
    }

    removeEventListener(type, listener, options) {
      const key = keysOf(targetOf(this), type, options).keys.get(listener);
      if (key) removeListener(targetOf(this), key);
    }

    dispatchEvent(event) { return dispatch(this, event, false); }
  }

  function adopt(parent, child) {
    host.setParent(targetOf(child).node, targetOf(parent).node);
    targetOf(child).parent = targetOf(parent);
  }

  const click = (element, byUser) => void dispatch(element, new Event('click', { bubbles: true, cancelable: true }), byUser);

  class Element extends EventTarget {
    #children = [];

    constructor(tag) {
      super();
      this.tagName = String(tag).toUpperCase();
    }

    get id() { return this.getAttribute('id') ?? ''; }
    set id(value) { this.setAttribute('id', value); }
    get className() { return this.getAttribute('class') ?? ''; }
    set className(value) { this.setAttribute('class', value); }
    get parentNode() { return targetOf(this).parent?.object ?? null; }
    get children() { return [...this.#children]; }

    getAttribute(name) { return host.getAttribute(targetOf(this).node, name) ?? null; }
    setAttribute(name, value) { host.setAttribute(targetOf(this).node, name, String(value), targetOf(this).observers); }
    removeAttribute(name) { host.setAttribute(targetOf(this).node, name, undefined, targetOf(this).observers); }
    click() { click(this, false); }

    appendChild(child) {
      if (!(child instanceof Element)) throw new TypeError('only an element can be appended');
      const former = child.parentNode;
      adopt(this, child);
      if (former instanceof Element) former.#children.splice(former.#children.indexOf(child), 1);
      this.#children.push(child);
      return child;
    }

    querySelector(selector) {
      const [, sign, name] = /^([#.]?)([\w-]+)$/.exec(selector) ?? [];
      if (!name) throw host.unavailable(`The selector '${selector}'`);
      for (const child of this.#children) {
        const names = { '#': [child.id], '.': child.className.split(/\s+/), '': [child.tagName.toLowerCase()] }[sign];
        const found = names.includes(name) ? child : child.querySelector(selector);
        if (found) return found;
      }
      return null;
    }
  }

  class MutationObserver {
    #key = ++lastKey;
    #callback;
    #options = new Map();

    constructor(callback) {
      host.checkFunction(callback);
      this.#callback = callback;
    }

    observe(element, options = {}) {
      const other = ['childList', 'subtree', 'characterData', 'attributeFilter'].find((name) => options[name]);
      if (other) throw host.unavailable(`A MutationObserver's ${other}`);
      if (!options.attributes && !options.attributeOldValue) throw new TypeError('observe needs { attributes: true }');
      if (!this.#options.has(element)) targetOf(element).observers++;
      this.#options.set(element, options);
      host.observe(this.#key, (records) => this.#callback(this.#convert(records), this), targetOf(element).node, element);
    }

    takeRecords() { return this.#convert(host.takeRecords(this.#key)); }

    disconnect() {
      host.disconnect(this.#key);
      for (const element of this.#options.keys()) targetOf(element).observers--;
      this.#options.clear();
    }

    #convert(records) {
      return records.map(([target, attributeName, oldValue = null]) => ({
        type: 'attributes', target, attributeName, oldValue: this.#options.get(target).attributeOldValue ? oldValue : null,
      }));
    }
  }

  const root = new Element('html');
  const page = Object.assign(new EventTarget(), {
    body: root.appendChild(new Element('body')),
    createElement: (tag) => new Element(tag),
    querySelector: (selector) => root.querySelector(selector),
    getElementById: (id) => root.querySelector(`#${id}`),
  });
  const document = host.only('document', page);
  hidden.set(document, Object.assign(targetOf(page), { object: document }));
  makeTarget(globalThis);
  adopt(globalThis, document);
  adopt(document, root);

  host.windowListens = (type) => keysOf(targetOf(), type, false).keys.size > 0;
  // The listeners are called directly, so that an error in one is not reported to them again.
  host.tellWindow = (type, fields) => {
    const event = Object.assign(new Event(type, { cancelable: true }), fields, { target: globalThis });
    const keys = [...keysOf(targetOf(), type, false).keys.values()];
    for (const key of keys) {
      if (targetOf().listeners.has(key)) host.deliver(event, key, 2);
    }
    return keys.length > 0;
  };

  const { addEventListener, removeEventListener, dispatchEvent } = EventTarget.prototype;
  Object.assign(globalThis, {
    Event, CustomEvent, EventTarget, MutationObserver, document, addEventListener, removeEventListener, dispatchEvent,
    window: globalThis,
    userClick: (element) => click(element, true),
  });
}
