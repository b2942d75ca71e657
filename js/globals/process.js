// `process`, and what becomes of uncaught errors and unhandled rejections, in Node's words and a browser's.
(host) => {
  'use strict';
  const { Error, Map, Object, String, TypeError } = globalThis;
  const EVENTS = ['beforeExit', 'exit', 'uncaughtException', 'unhandledRejection', 'rejectionHandled'];
  let exiting = false;

  host.checkFunction = (callback) => {
    if (typeof callback !== 'function') throw new TypeError(`the callback must be a function, and not ${host.inspect(callback)}`);
  };

  // Gives `owner` Node's calls for listeners, and gives back what emits an event and says whether it was heard.
  host.makeEmitter = (owner, name, events, onListen = () => {}) => {
    const lists = new Map(events.map((event) => [event, []]));
    const add = (once) => (event, listener) => {
      if (!lists.has(event)) throw host.unavailable(`${name}.on('${String(event)}')`);
      host.checkFunction(listener);
      lists.get(event).push({ listener, once });
      onListen();
      return owner;
    };
    const remove = (event, matches) => {
      const index = lists.get(event)?.findIndex(matches) ?? -1;
      if (index >= 0) lists.get(event).splice(index, 1);
      return owner;
    };
    owner.on = owner.addListener = add(false);
    owner.once = add(true);
    owner.off = owner.removeListener = (event, listener) => remove(event, (entry) => entry.listener === listener);
    owner.listenerCount = (event) => lists.get(event)?.length ?? 0;
    return (event, ...values) => {
      const entries = [...lists.get(event)];
      for (const entry of entries) {
        if (entry.once) remove(event, (each) => each === entry);
        entry.listener.apply(owner, values);
      }
      return entries.length > 0;
    };
  };

  const process = {
    exitCode: undefined,
    nextTick(callback, ...values) {
      host.checkFunction(callback);
      host.nextTick(() => callback(...values));
    },
    exit(code) {
      process.exitCode = code ?? process.exitCode;
      announceExit();
      host.halt(process.exitCode & 255);
    },
  };
  const emit = host.makeEmitter(process, 'process', EVENTS);

  function announceExit() {
    if (exiting) return;
    exiting = true;
    try {
      emit('exit', process.exitCode ?? 0);
    } catch (error) {
      die(error, 0);
    }
  }

  function describe(error) {
    try {
      return host.inspect(error);
    } catch {
      return 'a value that cannot be printed';
    }
  }

  function die(error, line, where = '') {
    const at = line || (error instanceof Error && error.fileName === host.file ? error.lineNumber : 0);
    const text = at > 0 ? `:${at}\n    ${host.source.split(/\r\n|[\r\n\u2028\u2029]/)[at - 1]?.trim().slice(0, 200) ?? ''}` : '';
    host.write(`${host.file}${text}\nUncaught ${where}${describe(error)}\n`, true);
    process.exit(1);
  }

  // An error in a handler of errors ends the script.
  function offer(error, line, origin, where) {
    try {
      const wrap = () => Object.assign(new Error(`a promise was rejected with ${describe(error)}`), { code: 'ERR_UNHANDLED_REJECTION' });
      if (emit('uncaughtException', where && !(error instanceof Error) ? wrap() : error, origin)) return;
      if (!where && host.tellWindow('error', { error, message: describe(error), lineno: line })) return;
    } catch (second) {
      die(second, 0);
    }
    die(error, line, where);
  }

  host.uncaught = (error, line) => offer(error, line, 'uncaughtException');
  // Says whether anybody wants to hear of a handler that comes later.
  host.unhandled = (reason, line, promise) => {
    if (!emit('unhandledRejection', reason, promise) && !host.tellWindow('unhandledrejection', { reason, promise })) {
      offer(reason, line, 'unhandledRejection', '(in promise) ');
    }
    return process.listenerCount('rejectionHandled') > 0 || host.windowListens('rejectionhandled');
  };
  host.handledLate = (reason, line, promise) => {
    if (!emit('rejectionHandled', promise)) host.tellWindow('rejectionhandled', { reason, promise });
  };
  host.beforeExit = () => emit('beforeExit', process.exitCode ?? 0);
  host.announceExit = announceExit;
  host.exit = () => process.exit();
  host.fail = (message) => {
    host.write(`${message}\n`, true);
    process.exit(1);
  };

  globalThis.process = host.only('process', process);
  globalThis.global = globalThis;
  globalThis.__filename = host.wholePath;
  globalThis.__dirname = host.wholePath.replace(/(?!^)\/[^/]*$|[^/]*$/, '');
}
