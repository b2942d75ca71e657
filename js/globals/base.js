// What the other files share: errors, the names that a script sees, and the marks for `--explain`.
(host) => {
  'use strict';
  const { Error, Object, Promise, Proxy, RegExp, String, TypeError } = globalThis;

  host.isBrowser = host.profile === 'browser';
  // What `require` and `import` find, by name.
  host.modules = { __proto__: null };

  host.unavailable = (name) => new Error(`${name} is not available in tickloop-js, which is only a host for the event loop`);
  // Makes the use of any other property a clear error. An `await` looks for `then`.
  host.only = (name, object) => new Proxy(object, {
    get(target, key) {
      if (key in target || typeof key === 'symbol' || key === 'then' || key === '__esModule') return target[key];
      throw host.unavailable(`${name}.${key}`);
    },
  });

  host.error = (Kind, code, message, fields) => Object.assign(new Kind(message), { code }, fields);
  host.wrongType = (name, wanted, value) =>
    host.error(TypeError, 'ERR_INVALID_ARG_TYPE', `The "${name}" argument must be of type ${wanted}. Received ${host.inspect(value)}`);
  host.check = (value, type, name) => {
    if (typeof value !== type || value === null) throw host.wrongType(name, type, value);
  };

  // A name of the other kind of engine is there too, unless the script tests for it to tell where it runs.
  host.hasName = (name, kind) => {
    if ((kind === 'browser') === host.isBrowser || !host.source.includes(name)) return true;
    const global = String.raw`(?:globalThis|global|self|window)`;
    return !new RegExp(String.raw`typeof[\s(]+(?:${global}\.)?${name}\b(?!\.)|${global}\.${name}\s*(?:[)?]|&&|\|\||[!=]=)|${name}['"]\s+in\b`).test(host.source);
  };
  // `kind` is 'browser' or 'node', or is left out for names that both have.
  host.provide = (names, kind) => {
    for (const [name, value] of Object.entries(names)) {
      if (!kind || host.hasName(name, kind)) globalThis[name] = value;
    }
  };

  // Returns a function that calls `callback`. Until then, a page shows it waiting in `queue`.
  host.shown = (callback, queue, label, line) => {
    if (!host.explains) return callback;
    const item = host.show(queue, label, undefined, line);
    return (...values) => {
      host.begin(item);
      return callback(...values);
    };
  };
  // Tells a page of something that runs without having waited in a queue.
  host.announce = (queue, label, line = 0) => host.explains && host.begin(host.show(queue, label, undefined, line));

  // Runs `callback` once the microtask queue is empty, before any task.
  host.afterCheckpoint = (callback) => host.queueMicrotask(() => host.nextTick(callback));

  host.withResolvers = (Kind = Promise) => {
    const made = {};
    made.promise = new Kind((resolve, reject) => Object.assign(made, { resolve, reject }));
    return made;
  };
  const addMissing = (owner, name, value) => name in owner || Object.defineProperty(owner, name, { value, writable: true, configurable: true });
  addMissing(Promise, 'withResolvers', function withResolvers() { return host.withResolvers(this); });
  addMissing(Error, 'captureStackTrace', (object) => { object.stack = new Error().stack; });

  const LEGACY_CODES = { HierarchyRequestError: 3, NotFoundError: 8, NotAllowedError: 0, InvalidStateError: 11, AbortError: 20, TimeoutError: 23, DataCloneError: 25 };
  host.DOMException = class DOMException extends Error {
    constructor(message = '', name = 'Error') {
      super(message);
      Object.defineProperties(this, { name: { value: name }, code: { value: LEGACY_CODES[name] ?? 0 } });
    }
  };

  host.structuredClone = (value, options) => {
    if (options?.transfer?.length > 0) throw host.unavailable('A transfer list');
    if (value instanceof Error) return new (/^(Eval|Range|Reference|Syntax|Type|URI)Error$/.test(value.name) ? globalThis[value.name] : Error)(value.message);
    try {
      return host.clone(value);
    } catch (error) {
      throw error instanceof TypeError ? new host.DOMException(`${host.inspect(value)} could not be cloned.`, 'DataCloneError') : error;
    }
  };
  host.provide({ DOMException: host.DOMException, structuredClone: host.structuredClone });
}
