// `console`, which prints values much as Node does, but each on one line.
(host) => {
  'use strict';
  const { Array, ArrayBuffer, Date, Error, JSON, Map, Number, Object, Promise, RegExp, Set, String, Proxy } = globalThis;
  const DEEPEST = 2;
  const MOST_ITEMS = 100;

  const quote = (text) => `'${JSON.stringify(text).slice(1, -1).replaceAll('\\"', '"').replaceAll("'", "\\'")}'`;
  const braces = (items) => (items.length > 0 ? `{ ${items.join(', ')} }` : '{}');

  function firstItems(items, count, show) {
    const shown = [];
    for (const item of items) {
      if (shown.length === MOST_ITEMS) return [...shown, `... ${count - MOST_ITEMS} more items`];
      shown.push(show(item));
    }
    return shown;
  }

  function inspectObject(value, outer) {
    const name = Object.getPrototypeOf(value)?.constructor?.name ?? '[Object: null prototype]';
    if (value instanceof Error || value instanceof RegExp) return String(value);
    if (value instanceof Date) return Number.isNaN(value.getTime()) ? 'Invalid Date' : value.toISOString();
    if (outer.includes(value)) return '[Circular]';
    if (outer.length > DEEPEST) return `[${name}]`;
    const inner = (item) => inspect(item, [...outer, value]);
    if (Array.isArray(value) || (ArrayBuffer.isView(value) && 'length' in value)) {
      const prefix = name === 'Array' ? '' : `${name}(${value.length}) `;
      return prefix + (value.length > 0 ? `[ ${firstItems(value, value.length, inner).join(', ')} ]` : '[]');
    }
    if (value instanceof Map || value instanceof Set) {
      const show = value instanceof Map ? (pair) => pair.map(inner).join(' => ') : inner;
      return `${name}(${value.size}) ${braces(firstItems(value, value.size, show))}`;
    }
    if (value instanceof Promise) {
      const [fulfilled, result] = host.promiseOutcome(value);
      return `Promise { ${fulfilled === undefined ? '<pending>' : (fulfilled ? '' : '<rejected> ') + inner(result)} }`;
    }
    const fields = Object.keys(value).map((key) => {
      const field = Object.getOwnPropertyDescriptor(value, key);
      return `${/^[A-Za-z_$][\w$]*$/.test(key) ? key : quote(key)}: ${field.get ? '[Getter]' : inner(field.value)}`;
    });
    return (name === 'Object' ? '' : `${name} `) + braces(fields);
  }

  function inspect(value, outer = []) {
    if (typeof value === 'string') return outer.length > 0 ? quote(value) : value;
    if (typeof value === 'bigint') return `${value}n`;
    if (typeof value === 'function') return value.name ? `[Function: ${value.name}]` : '[Function (anonymous)]';
    if (typeof value === 'object' && value !== null) return inspectObject(value, outer);
    return Object.is(value, -0) ? '-0' : String(value);
  }

  const CONVERSIONS = {
    s: inspect, o: inspect, O: inspect, j: JSON.stringify, d: Number, i: Number.parseInt, f: Number.parseFloat, c: () => '',
  };

  function format(values) {
    if (typeof values[0] !== 'string' || values.length === 1) return values.map((value) => inspect(value)).join(' ');
    const rest = values.slice(1);
    const first = values[0].replace(/%([soOjdifc%])/g, (match, letter) => {
      if (letter === '%') return '%';
      return rest.length > 0 ? CONVERSIONS[letter](rest.shift()) : match;
    });
    return [first, ...rest.map((value) => inspect(value))].join(' ');
  }

  host.inspect = inspect;
  host.unavailable = (name) => new Error(`${name} is not available in tickloop-js, which is only a host for the event loop`);
  // Makes the use of any other property a clear error. An `await` looks for `then`.
  host.only = (name, object) => new Proxy(object, {
    get(target, key) {
      if (key in target || typeof key === 'symbol' || key === 'then') return target[key];
      throw host.unavailable(`${name}.${key}`);
    },
  });

  const print = (isError) => (...values) => host.write(format(values) + '\n', isError);
  globalThis.console = host.only('console', {
    log: print(false), info: print(false), debug: print(false), warn: print(true), error: print(true),
  });
}
