// Just enough of a page for a user's click and `MutationObserver`.
(host) => {
  'use strict';
  const { Event, EventTarget, Map, Object, Proxy, Set, String, TypeError } = globalThis;
  const { targetOf, dispatch, defineHandler, keysFor } = host.events;
  // An observer is held by the elements that it observes, and from here only while it has records.
  const awaitingDelivery = new Map();
  // For each id, an element that was in the page with it.
  const knownIds = new Map();
  let lastKey = 0;

  function adopt(parent, child) {
    host.setParent(targetOf(child).node, targetOf(parent).node);
    targetOf(child).parent = targetOf(parent);
  }

  function isInPage(element) {
    let top = targetOf(element);
    while (top.parent) top = top.parent;
    return top.object === globalThis;
  }

  const knownWithId = (id) => [knownIds.get(id)].find((element) => element?.id === id && isInPage(element));
  function noteId(element) {
    if (element.id !== '' && isInPage(element) && !knownWithId(element.id)) knownIds.set(element.id, element);
  }

  function changeAttribute(element, name, value) {
    const { node, observers = new Set() } = targetOf(element);
    for (const observer of observers) awaitingDelivery.set(observer.key, observer);
    host.setAttribute(node, String(name).toLowerCase(), value, observers.size);
    noteId(element);
  }

  const click = (element, byUser) => void dispatch(element, new Event('click', { bubbles: true, cancelable: true }), byUser);

  // The use of a property that a real element might have is an error.
  class Node extends EventTarget {}
  Object.setPrototypeOf(Node.prototype, new Proxy(EventTarget.prototype, {
    get: (known, key) => host.only('element', known)[key],
    set(known, key) { throw host.unavailable(`element.${String(key)}`); },
  }));
  defineHandler(Node.prototype, 'click');

  class Element extends Node {
    tagName;
    #children = [];
    #isClicking = false;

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

    getAttribute(name) { return host.getAttribute(targetOf(this).node, String(name).toLowerCase()) ?? null; }
    setAttribute(name, value) { changeAttribute(this, name, String(value)); }
    removeAttribute(name) { if (this.getAttribute(name) !== null) changeAttribute(this, name); }

    click() {
      if (this.#isClicking) return;
      this.#isClicking = true;
      click(this, false);
      this.#isClicking = false;
    }

    appendChild(child) {
      if (!(child instanceof Element)) throw new TypeError('only an element can be appended');
      const former = child.parentNode;
      adopt(this, child);
      if (former instanceof Element) former.#children.splice(former.#children.indexOf(child), 1);
      this.#children.push(child);
      noteId(child);
      return child;
    }

    querySelector(selector) {
      const [, sign, name] = /^([#.]?)([\w-]+)$/.exec(selector) ?? [];
      if (!name) throw host.unavailable(`The selector '${selector}'`);
      return this.#find({
        '#': (element) => element.id === name,
        '.': (element) => element.className.split(/\s+/).includes(name),
        '': (element) => element.tagName === name.toUpperCase(),
      }[sign]);
    }

    #find(matches) {
      for (const child of this.#children) {
        const found = matches(child) ? child : child.#find(matches);
        if (found) return found;
      }
      return null;
    }
  }

  class MutationObserver {
    #inner;
    #own = { key: ++lastKey };
    #observed = new Map();

    constructor(callback) {
      host.checkFunction(callback);
      this.#inner = host.makeObserver(this.#own.key);
      this.#own.deliver = (records) => callback.call(this, this.#take(records), this);
    }

    observe(element, options = {}) {
      const other = ['childList', 'subtree', 'characterData', 'attributeFilter'].find((name) => options[name]);
      if (other) throw host.unavailable(`A MutationObserver's ${other}`);
      if (!options.attributes && !options.attributeOldValue) throw new TypeError('observe needs { attributes: true }');
      (targetOf(element).observers ??= new Set()).add(this.#own);
      this.#observed.set(host.observe(this.#inner, targetOf(element).node), { element, options });
    }

    takeRecords() { return this.#take(host.takeRecords(this.#inner)); }

    disconnect() {
      host.disconnect(this.#inner);
      awaitingDelivery.delete(this.#own.key);
      for (const { element } of this.#observed.values()) targetOf(element).observers.delete(this.#own);
      this.#observed.clear();
    }

    #take(records) {
      awaitingDelivery.delete(this.#own.key);
      return records.map(([key, attributeName, oldValue = null]) => {
        const { element, options } = this.#observed.get(key);
        return { type: 'attributes', target: element, attributeName, oldValue: options.attributeOldValue ? oldValue : null };
      });
    }
  }
  host.deliverRecords = (key, records) => awaitingDelivery.get(key).deliver(records);

  const root = new Element('html');
  const document = new class Document extends Node {
    body = root.appendChild(new Element('body'));

    createElement(tag) { return new Element(tag); }
    querySelector(selector) { return root.querySelector(selector); }
    getElementById(id) { return knownWithId(id) ?? root.querySelector(`#${id}`); }
  }();
  adopt(globalThis, document);
  adopt(document, root);

  host.loaded = () => {
    for (const [target, type] of [[document, 'DOMContentLoaded'], [globalThis, 'load']]) {
      if (keysFor(target, type).length > 0 || host.windowListens(type)) {
        host.post(() => dispatch(target, new Event(type, { bubbles: target === document }), false));
      }
    }
  };
  Object.assign(globalThis, { MutationObserver, document, userClick: (element) => click(element, true) });
}
