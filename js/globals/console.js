// `console`.
(host) => {
  'use strict';
  const { Map, Math, String } = globalThis;
  const timers = new Map();
  const counts = new Map();
  let indent = '';

  const print = (isError) => (...values) => {
    const text = host.format(values);
    host.write(`${indent ? text.replace(/^/gm, indent) : text}\n`, isError);
  };
  const [log, warn] = [print(false), print(true)];

  function timeLog(label = 'default', ...values) {
    if (!timers.has(String(label))) return warn(`Warning: No such label '${label}'`);
    const length = host.now() - timers.get(String(label));
    log('%s: %s', label, length >= 1000 ? `${(length / 1000).toFixed(3)}s` : `${Math.round(length * 1000) / 1000}ms`, ...values);
  }

  function group(...label) {
    if (label.length > 0) log(...label);
    indent += '  ';
  }

  globalThis.console = host.modules.console = host.only('console', {
    log, info: log, debug: log, dir: (value) => log(host.inspectQuoted(value)), warn, error: warn,
    trace: (...values) => warn(`Trace: ${host.format(values)}`),
    assert(holds, ...values) {
      if (!holds) warn(values.length > 0 ? `Assertion failed: ${host.format(values)}` : 'Assertion failed');
    },
    time(label = 'default') {
      if (timers.has(String(label))) warn(`Warning: Label '${label}' already exists`);
      else timers.set(String(label), host.now());
    },
    timeLog,
    timeEnd(label = 'default') {
      timeLog(label);
      timers.delete(String(label));
    },
    count: (label = 'default') => log('%s: %d', label, counts.set(String(label), (counts.get(String(label)) ?? 0) + 1).get(String(label))),
    countReset: (label = 'default') => void counts.delete(String(label)),
    group, groupCollapsed: group,
    groupEnd() { indent = indent.slice(2); },
    clear() {},
  });
}
