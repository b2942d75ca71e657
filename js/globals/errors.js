// What becomes of uncaught errors and unhandled rejections, in Node's words and a browser's.
(host) => {
  'use strict';
  const { Error, Math, Object } = globalThis;
  const { process } = host;
  let isReporting = false;

  function describe(error) {
    try {
      return host.inspect(error);
    } catch {
      return 'a value that cannot be printed';
    }
  }

  function print(error, line, where = '') {
    const lines = host.source.split(/\r\n|[\r\n\u2028\u2029]/);
    const at = Math.min(line, lines.length);
    const text = `Uncaught ${where}${describe(error)}`;
    host.write(`${host.file}${at > 0 ? `:${at}\n    ${lines[at - 1].trim().slice(0, 200)}` : ''}\n${text}\n`, true);
    host.showError(at, text.slice(0, 200));
  }

  // A page goes on, and so does Node 10 after a rejection. The status still tells of it.
  function giveUp(error, line, where, goesOn) {
    print(error, line, where);
    host.status = 1;
    if (!goesOn) process.exit(1);
  }

  // Returns whether Node's listeners heard of it. If one of them throws, Node ends at once.
  function offerToProcess(error, origin) {
    let wasHeard = false;
    const failure = host.attempt(() => {
      host.emit('uncaughtExceptionMonitor', error, origin);
      wasHeard = host.emit('uncaughtException', error, origin);
    });
    if (failure) {
      print(...failure);
      host.halt(7);
    }
    return wasHeard;
  }

  host.uncaught = (error, line = host.lineOf(error), origin = 'uncaughtException') => {
    const isHeard = process.listenerCount('uncaughtException') > 0 || host.events.isHeard(globalThis, 'error');
    if (isHeard && !isReporting) host.showError(line, `Uncaught ${describe(error)}`.slice(0, 200));
    if (offerToProcess(error, origin)) return;
    // An error in a listener for errors is not reported to them again.
    if (!isHeard || isReporting) return giveUp(error, line, '', host.isBrowser);
    isReporting = true;
    const details = { cancelable: true, error, message: `Uncaught ${describe(error)}`, filename: host.file, lineno: line };
    host.events.dispatch(globalThis, new host.events.ErrorEvent('error', details), true);
    isReporting = false;
  };

  const fire = (type, reason, promise) => {
    const isHeard = host.events.isHeard(globalThis, type);
    if (isHeard) host.announce('tasks', `${type} event`);
    if (isHeard) host.events.fire(globalThis, new host.events.PromiseRejectionEvent(type, { cancelable: type === 'unhandledrejection', reason, promise }));
    return isHeard;
  };

  host.unhandled = (reason, line, promise) => {
    if (host.emit('unhandledRejection', reason, promise) || fire('unhandledrejection', reason, promise)) return;
    const isError = Object(reason) === reason && 'stack' in reason;
    const error = isError ? reason : host.error(Error, 'ERR_UNHANDLED_REJECTION', `The promise rejected with the reason "${describe(reason)}".`, { name: 'UnhandledPromiseRejection' });
    if (host.profile === 'node10' || !offerToProcess(error, 'unhandledRejection')) giveUp(reason, line, '(in promise) ', host.profile !== 'node');
  };
  host.handledLate = (reason, line, promise) => {
    if (!host.emit('rejectionHandled', promise) && !fire('rejectionhandled', reason, promise) && !host.isBrowser) {
      host.warn('Promise rejection was handled asynchronously', 'PromiseRejectionHandledWarning');
    }
  };

  // Calls a listener or an observer. A browser reports its error at once, and Node in a tick.
  host.callAndReport = (callback) => {
    const failure = host.attempt(callback);
    if (failure && host.isBrowser) host.uncaught(...failure);
    else if (failure) process.nextTick(() => host.uncaught(...failure));
  };
  host.provide({ reportError: (error) => host.uncaught(error) }, 'browser');
}
