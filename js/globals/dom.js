// Just enough of a page for a user's click and `MutationObserver`.
(host) => {
  'use strict';
  const { Map, Object, Proxy, String, TypeError } = globalThis;
  const { Event, EventTarget, MouseEvent, targetOf, dispatch, fire, defineHandler, isHeard } = host.events;
  // For each id, an element that was in the page with it.
  const knownIds = new Map();

  const childrenOf = (node) => targetOf(node).children ??= [];
  const isInPage = (node) => document.contains(node);
  const knownWithId = (id) => [knownIds.get(id)].find((element) => element?.id === id && isInPage(element));
  function noteId(node) {
    if (node instanceof Element && node.id !== '' && isInPage(node) && !knownWithId(node.id)) knownIds.set(node.id, node);
  }

  // Replaces `count` children of `parent`, from `before` on or at the end, by `added`.
  function splice(parent, before, count, added) {
    for (const node of added) {
      if (!(node instanceof Node)) throw new TypeError('only a node can be a child');
      if (node.contains(parent)) throw new host.DOMException('The new child contains the parent', 'HierarchyRequestError');
      if (node === before) before = node.nextSibling;
      node.remove();
    }
    const children = childrenOf(parent);
    const index = before ? children.indexOf(before) : children.length;
    if (index < 0) throw new host.DOMException('The node is not a child of this one', 'NotFoundError');
    const removedNodes = children.splice(index, count, ...added);
    for (const node of removedNodes) targetOf(node).parent = null;
    for (const node of added) targetOf(node).parent = targetOf(parent);
    added.forEach(noteId);
    if (added.length + removedNodes.length === 0) return;
    host.mutated({ type: 'childList', target: parent, addedNodes: added, removedNodes, previousSibling: children[index - 1] ?? null, nextSibling: children[index + added.length] ?? null });
  }
  const toNodes = (items) => items.map((item) => (item instanceof Node ? item : new Text(item)));

  function* descendantsOf(node) {
    for (const child of childrenOf(node)) {
      yield child;
      yield* descendantsOf(child);
    }
  }

  function* select(node, selector) {
    const [, sign, name] = /^([#.]?)([\w-]+)$/.exec(selector) ?? [];
    if (!name) throw host.unavailable(`The selector '${selector}'`);
    const matches = {
      '#': (element) => element.id === name,
      '.': (element) => element.className.split(/\s+/).includes(name),
      '': (element) => element.tagName === name.toUpperCase(),
    }[sign];
    for (const each of descendantsOf(node)) if (each instanceof Element && matches(each)) yield each;
  }

  class Node extends EventTarget {
    get parentNode() { return this === document ? null : targetOf(this).parent?.object ?? null; }
    get childNodes() { return [...childrenOf(this)]; }
    get children() { return childrenOf(this).filter((child) => child instanceof Element); }
    get firstChild() { return childrenOf(this)[0] ?? null; }
    get lastChild() { return childrenOf(this).at(-1) ?? null; }
    get nextSibling() { return this.parentNode && (childrenOf(this.parentNode)[childrenOf(this.parentNode).indexOf(this) + 1] ?? null); }
    get textContent() { return childrenOf(this).map((child) => child.textContent).join(''); }
    set textContent(text) { this.replaceChildren(...(String(text ?? '') === '' ? [] : [String(text)])); }

    contains(node) {
      while (node && node !== this) node = node.parentNode;
      return node === this;
    }

    append(...items) { splice(this, null, 0, toNodes(items)); }
    prepend(...items) { splice(this, this.firstChild, 0, toNodes(items)); }
    replaceChildren(...items) { splice(this, this.firstChild, Infinity, toNodes(items)); }
    appendChild(child) { return this.insertBefore(child, null); }
    insertBefore(child, before) { return splice(this, before, 0, [child]), child; }
    removeChild(child) { return splice(this, child, 1, []), child; }
    replaceChild(child, old) { return splice(this, old, 1, [child]), old; }
    remove() { this.parentNode?.removeChild(this); }
    querySelector(selector) { return select(this, selector).next().value ?? null; }
    querySelectorAll(selector) { return [...select(this, selector)]; }
  }
  // The use of a property that a real node might have is an error.
  Object.setPrototypeOf(Node.prototype, new Proxy(EventTarget.prototype, {
    get: (known, key) => host.only('element', known)[key],
    set(known, key) { throw host.unavailable(`element.${String(key)}`); },
  }));
  defineHandler(Node.prototype, 'click');

  class Text extends Node {
    nodeType = 3;
    nodeName = '#text';
    #data;

    constructor(data = '') {
      super();
      this.#data = String(data);
    }

    get data() { return this.#data; }
    set data(data) {
      host.mutated({ type: 'characterData', target: this, oldValue: this.#data });
      this.#data = String(data ?? '');
    }
  }
  for (const name of ['nodeValue', 'textContent']) Object.defineProperty(Text.prototype, name, Object.getOwnPropertyDescriptor(Text.prototype, 'data'));

  const clickEvent = () => new MouseEvent('click', { bubbles: true, cancelable: true });

  const styleName = (name) => String(name).replace(/[A-Z]/g, '-$&').toLowerCase();
  const stylesOf = (element) => new Map([...(element.getAttribute('style') ?? '').matchAll(/([\w-]+)\s*:\s*([^;]*)/g)].map((match) => match.slice(1)));
  const isDisabled = (element) => /^(BUTTON|INPUT|SELECT|TEXTAREA)$/.test(element.tagName) && element.hasAttribute('disabled');

  class Element extends Node {
    nodeType = 1;
    tagName;
    #attributes = new Map();
    #isClicking = false;

    style = new Proxy({}, {
      get: (unused, name) => stylesOf(this).get(styleName(name)) ?? '',
      set: (unused, name, value) => {
        const text = [...stylesOf(this).set(styleName(name), String(value))].filter(([, each]) => each !== '').map((pair) => `${pair.join(': ')};`).join(' ');
        if (text !== (this.getAttribute('style') ?? '')) this.setAttribute('style', text);
        return true;
      },
    });

    constructor(tag) {
      super();
      this.tagName = String(tag).toUpperCase();
    }

    get nodeName() { return this.tagName; }
    get id() { return this.getAttribute('id') ?? ''; }
    set id(value) { this.setAttribute('id', value); }
    get className() { return this.getAttribute('class') ?? ''; }
    set className(value) { this.setAttribute('class', value); }
    get innerText() { return this.textContent; }
    set innerText(text) { this.textContent = text; }
    get innerHTML() {
      if (this.children.length > 0) throw host.unavailable('Markup in innerHTML');
      return this.textContent;
    }
    set innerHTML(text) {
      if (/[<&]/.test(text)) throw host.unavailable('Markup in innerHTML');
      this.textContent = text;
    }

    getAttribute(name) { return this.#attributes.get(String(name).toLowerCase()) ?? null; }
    hasAttribute(name) { return this.getAttribute(name) !== null; }
    setAttribute(name, value) { this.#change(name, String(value)); }
    removeAttribute(name) { if (this.hasAttribute(name)) this.#change(name, null); }

    #change(name, value) {
      const attributeName = String(name).toLowerCase();
      if (attributeName === 'onclick') throw host.unavailable('A handler in an attribute');
      host.mutated({ type: 'attributes', target: this, attributeName, oldValue: this.getAttribute(name) });
      this.#attributes.set(attributeName, value);
      noteId(this);
    }

    click() {
      if (this.#isClicking || isDisabled(this)) return;
      this.#isClicking = true;
      dispatch(this, clickEvent(), false);
      this.#isClicking = false;
    }
  }

  const document = new class Document extends Node {
    documentElement = new Element('html');
    body = new Element('body');
    hidden = false;
    visibilityState = 'visible';
    readyState = 'loading';

    createElement(tag) { return new Element(tag); }
    createTextNode(data) { return new Text(data); }
    createEvent() { return new Event(''); }
    getElementById(id) { return knownWithId(id) ?? this.querySelector(`#${id}`); }
  }();
  targetOf(document).parent = targetOf(globalThis);
  host.mutated = () => {};
  document.appendChild(document.documentElement).appendChild(document.body);

  // As in Chromium, a page with nothing else to load fires both events in the script's own task.
  function load(target, type, readyState, afterwards) {
    document.readyState = readyState;
    if (isHeard(target, type) || isHeard(globalThis, type)) host.announce('loading', `${type} event`);
    fire(target, new Event(type, { bubbles: target === document }), afterwards);
  }
  host.loaded = () => {
    if (!host.isBrowser && !isHeard(document, 'DOMContentLoaded') && !['DOMContentLoaded', 'load'].some((type) => isHeard(globalThis, type))) return;
    host.afterCheckpoint(() => load(document, 'DOMContentLoaded', 'interactive', () => load(globalThis, 'load', 'complete')));
  };
  host.Node = Node;
  host.provide({ document, Node, Element, Text, userClick: (element) => void host.postInput(host.shown(() => (element instanceof Element && isDisabled(element)) || fire(element, clickEvent()), 'input', "a user's click")) }, 'browser');
}
