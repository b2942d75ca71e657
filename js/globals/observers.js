// `MutationObserver`.
(host) => {
  'use strict';
  const { Map, Set, TypeError } = globalThis;
  const { targetOf } = host.events;
  const BLANK = { attributeName: null, oldValue: null, addedNodes: [], removedNodes: [], previousSibling: null, nextSibling: null };
  // The observers that the next microtask looks at.
  const pending = new Set();
  let lastNumber = 0;

  function forgetRemoved(observer) {
    for (const node of observer.removed.splice(0)) targetOf(node).passing.delete(observer);
  }
  function notify(observer) {
    if (pending.size === 0) host.queueMicrotask(host.shown(deliver, 'microtasks', 'MutationObserver'));
    pending.add(observer);
  }

  function deliver() {
    const observers = [...pending].sort((a, b) => a.number - b.number);
    pending.clear();
    for (const observer of observers) {
      const records = observer.records.splice(0);
      forgetRemoved(observer);
      if (records.length > 0) host.callAndReport(() => observer.call(records));
    }
  }

  // An observer gets one record, however many of the node's ancestors it observes.
  host.mutated = (record) => {
    const wantsOldValue = new Map();
    for (let node = record.target; node; node = node.parentNode) {
      for (const [observer, options] of [...targetOf(node).observers ?? [], ...targetOf(node).passing ?? []]) {
        // What is removed from an observed tree stays observed until the records are delivered.
        for (const removed of (options.subtree && record.removedNodes) || []) {
          (targetOf(removed).passing ??= new Map()).set(observer, options);
          observer.removed.push(removed);
          notify(observer);
        }
        const isFiltered = record.type === 'attributes' && options.attributeFilter?.includes(record.attributeName) === false;
        if (!options[record.type] || isFiltered || (node !== record.target && !options.subtree)) continue;
        wantsOldValue.set(observer, wantsOldValue.get(observer) || (record.type === 'attributes' ? options.attributeOldValue : options.characterDataOldValue));
      }
    }
    for (const [observer, wantsIt] of wantsOldValue) {
      observer.records.push({ type: record.type, target: record.target, ...BLANK, ...record, oldValue: wantsIt ? record.oldValue ?? null : null });
      notify(observer);
    }
  };

  class MutationObserver {
    #own = { number: ++lastNumber, records: [], nodes: new Set(), removed: [] };

    constructor(callback) {
      host.check(callback, 'function', 'callback');
      this.#own.call = (records) => callback.call(this, records, this);
    }

    observe(node, given = {}) {
      if (!(node instanceof host.Node)) throw new TypeError('only a node can be observed');
      const { attributeOldValue, attributeFilter, characterDataOldValue } = given;
      const { attributes = attributeOldValue !== undefined || attributeFilter !== undefined, characterData = characterDataOldValue !== undefined } = given;
      if (!attributes && !characterData && !given.childList) throw new TypeError('observe needs attributes, characterData or childList');
      if ((!attributes && (attributeOldValue || attributeFilter)) || (!characterData && characterDataOldValue)) throw new TypeError('the options contradict each other');
      (targetOf(node).observers ??= new Map()).set(this.#own, { ...given, attributes, characterData });
      this.#own.nodes.add(node);
    }

    takeRecords() { return this.#own.records.splice(0); }

    disconnect() {
      for (const node of this.#own.nodes) targetOf(node).observers.delete(this.#own);
      this.#own.nodes.clear();
      forgetRemoved(this.#own);
      this.takeRecords();
    }
  }
  host.provide({ MutationObserver }, 'browser');
}
