// `process`, and the sequence in which it ends.
(host) => {
  'use strict';
  const { Error, Object, String, Symbol } = globalThis;
  let isExiting = false;

  const output = (name, isError) => host.only(`process.${name}`, {
    isTTY: undefined,
    write(text, ...rest) {
      host.write(typeof text === 'string' ? text : host.decode(text), isError);
      if (typeof rest.at(-1) === 'function') process.nextTick(rest.at(-1));
      return true;
    },
  });

  host.warn = (warning, type = 'Warning', code = undefined) => {
    const details = typeof type === 'object' ? type : { type, code };
    const error = warning instanceof Error ? warning : Object.assign(new Error(warning), { name: details.type ?? 'Warning' }, details.code && { code: details.code });
    process.nextTick(() => process.emit('warning', error));
  };

  const version = host.profile === 'node10' ? '10.24.1' : '20.20.2';
  const process = host.only('process', Object.assign(Object.create(host.modules.events.prototype), {
    [Symbol.toStringTag]: 'process',
    exitCode: undefined,
    argv: ['tickloop-js', host.wholePath, ...host.arguments],
    execArgv: [],
    env: Object.fromEntries(host.environment.map((entry) => /^([^=]*)=?(.*)$/s.exec(entry).slice(1))),
    pid: host.pid,
    platform: 'linux',
    version: `v${version}`,
    versions: { node: version },
    cwd: () => host.directory,
    stdout: output('stdout', false),
    stderr: output('stderr', true),
    emitWarning: host.warn,

    nextTick(callback, ...values) {
      host.check(callback, 'function', 'callback');
      if (!isExiting) host.nextTick(host.shown(values.length > 0 ? () => callback(...values) : callback, 'ticks', 'process.nextTick'));
    },
    exit(code) {
      process.exitCode = code ?? process.exitCode;
      host.announceExit();
      host.halt(process.exitCode & 255);
    },
  }));
  const { emit, on } = host.modules.events.prototype;

  process.on = process.addListener = (type, listener) => {
    if (/^(SIG[A-Z0-9]+|multipleResolves)$/.test(String(type))) throw host.unavailable(`process.on('${type}')`);
    return on.call(process, type, listener);
  };
  process.on('warning', (warning) => host.write(`(tickloop-js) ${warning.name}: ${warning.message}\n`, true));

  // Emits an event of the host's own, and returns whether it was heard.
  host.emit = (type, ...values) => {
    if (process.listenerCount(type) > 0) host.announce('process', `'${type}' listener`);
    return emit.call(process, type, ...values);
  };
  // The status if the script sets none.
  host.status = 0;
  host.announceExit = () => {
    if (isExiting) return;
    isExiting = true;
    process.exitCode ??= host.status || undefined;
    const failure = host.attempt(() => host.emit('exit', process.exitCode ?? 0));
    if (failure) host.uncaught(...failure);
  };
  host.ranOut = () => {
    // Node's status for a top-level await that never ends.
    if (host.isAwaitedAtTop && !host.isBrowser) host.status = 13;
    host.announceExit();
  };
  host.beforeExit = () => host.emit('beforeExit', process.exitCode ?? 0);
  host.exit = () => process.exit();
  host.fail = (message) => {
    host.write(`${message}\n`, true);
    process.exit(1);
  };

  host.process = host.modules.process = process;
  host.provide({ process, global: globalThis }, 'node');
}
