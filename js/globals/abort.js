// `AbortController` and `AbortSignal`.
(host) => {
  'use strict';
  const { Error, Number, Set, TypeError, WeakMap } = globalThis;
  const { Event, EventTarget, defineHandler, dispatch, fire } = host.events;
  // `steps` are the host's own reactions. A signal of `any` looks at its `roots` when it is asked, and is among their
  // `followers` only once something listens to it, so that a lasting signal does not keep it alive.
  const states = new WeakMap();
  let mayConstruct = false;
  let lastNumber = 0;

  function outcomeOf(signal) {
    const state = states.get(signal);
    return state.outcome ?? [...state.roots ?? []].map(outcomeOf).filter(Boolean).sort((a, b) => a.number - b.number)[0] ?? null;
  }
  function follow(signal) {
    if (!signal.aborted) for (const root of states.get(signal).roots ?? []) states.get(root).followers.add(signal);
  }

  host.makeSignal = (Kind) => {
    mayConstruct = true;
    return new Kind();
  };

  function abort(signal, reason = new host.DOMException('This operation was aborted', 'AbortError'), isFromTask = false) {
    if (signal.aborted) return;
    const followers = [...states.get(signal).followers].filter((each) => !each.aborted);
    const signals = [signal, ...followers.sort((a, b) => states.get(a).number - states.get(b).number)];
    states.get(signal).outcome = { reason, number: ++lastNumber };
    for (const each of followers) for (const root of states.get(each).roots) states.get(root).followers.delete(each);
    for (const each of signals) {
      for (const step of states.get(each).steps) step();
      states.get(each).steps.clear();
      if (isFromTask) fire(each, new Event('abort'));
      else dispatch(each, new Event('abort'), true);
    }
  }

  host.anySignal = (Kind, sources) => {
    const signal = host.makeSignal(Kind);
    const all = [...sources];
    for (const source of all) host.checkSignal(source ?? null);
    const aborted = all.find((source) => source.aborted);
    if (aborted) abort(signal, aborted.reason);
    states.get(signal).roots = new Set(all.flatMap((source) => [...states.get(source).roots ?? [source]]));
    host.events.targetOf(signal).onListen = () => follow(signal);
    return signal;
  };

  class AbortSignal extends EventTarget {
    constructor() {
      if (!mayConstruct) throw host.error(TypeError, 'ERR_ILLEGAL_CONSTRUCTOR', 'Illegal constructor');
      mayConstruct = false;
      super();
      states.set(this, { number: ++lastNumber, outcome: null, steps: new Set(), followers: new Set() });
    }

    get aborted() { return outcomeOf(this) !== null; }
    get reason() { return outcomeOf(this)?.reason; }
    throwIfAborted() { if (this.aborted) throw this.reason; }

    static abort(reason) {
      const signal = host.makeSignal(AbortSignal);
      abort(signal, reason);
      return signal;
    }

    static any(sources) { return host.anySignal(AbortSignal, sources); }

    static timeout(delay) {
      if (!(delay >= 0)) throw host.wrongType('delay', 'number', delay);
      const signal = host.makeSignal(AbortSignal);
      const expire = () => abort(signal, new host.DOMException('The operation was aborted due to timeout', 'TimeoutError'), host.isBrowser);
      const timer = host.startTimer('AbortSignal.timeout', expire, Number(delay));
      if (!host.isBrowser) timer.unref();
      return signal;
    }
  }
  defineHandler(AbortSignal.prototype, 'abort');

  class AbortController {
    #signal = host.makeSignal(this.constructor.signalKind?.() ?? AbortSignal);

    get signal() { return this.#signal; }
    abort(reason) { abort(this.#signal, reason); }
  }

  host.checkSignal = (signal) => {
    if (signal !== undefined && !states.has(signal)) throw host.wrongType('signal', 'AbortSignal', signal);
  };
  // `step` runs before the signal's listeners. Returns a function that takes it back.
  host.onAbort = (signal, step) => {
    follow(signal);
    states.get(signal).steps.add(step);
    return () => states.get(signal).steps.delete(step);
  };
  // What Node's own calls reject with.
  host.abortError = (signal) => host.error(Error, 'ABORT_ERR', 'The operation was aborted', { name: 'AbortError', cause: signal.reason });
  host.abort = { AbortController, AbortSignal };
  host.provide(host.abort);
}
