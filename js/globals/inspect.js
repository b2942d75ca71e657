// Values as text, laid out as Node does it. Under `browser` each stays on one line.
(host) => {
  'use strict';
  const { Array, ArrayBuffer, Date, Error, JSON, Map, Math, Number, Object, Promise, RegExp, Set, String } = globalThis;
  const DEEPEST = 2;
  const MOST_ITEMS = 100;
  const WIDTH = 80;

  function quote(text) {
    const mark = ["'", '"', '`'].find((each) => !text.includes(each)) ?? "'";
    return mark + JSON.stringify(text).slice(1, -1).replaceAll('\\"', '"').replaceAll(mark, `\\${mark}`) + mark;
  }

  // Puts the short items of a long list in columns, about as wide as they are high.
  function inRows(items, indent, areNumbers) {
    const cells = items.slice(0, MOST_ITEMS);
    const total = cells.reduce((sum, cell) => sum + cell.length + 2, 0);
    const widest = Math.max(...cells.map((cell) => cell.length)) + 2;
    if (widest * 3 + indent >= WIDTH || (total / widest <= 5 && widest > 8)) return items;
    const weight = Math.max(widest - 3 - Math.sqrt(widest - total / items.length), 1);
    const count = Math.min(Math.round(Math.sqrt(2.5 * weight * cells.length) / weight), Math.floor((WIDTH - indent) / widest), 12);
    if (count <= 1) return items;
    const widthOf = (column) => Math.max(...cells.filter((cell, index) => index % count === column).map((cell) => cell.length));
    const rows = [];
    for (let start = 0; start < cells.length; start += count) {
      const row = cells.slice(start, start + count).map((cell, column) => (areNumbers ? `${cell.padStart(widthOf(column))}, ` : `${cell}, `.padEnd(widthOf(column) + 2)));
      rows.push(row.join('').replace(/, *$/, ''));
    }
    return [...rows, ...items.slice(MOST_ITEMS)];
  }

  // The level of the object that was begun last. An object with three levels inside gets a line for each item.
  let lastLevel = 0;
  function enclose(open, items, close, level, list) {
    if (items.length === 0) return open + close;
    const rows = list && items.length > 6 ? inRows(items, 2 * level, Array.prototype.every.call(list, (each) => typeof each === 'number')) : items;
    const length = 2 * items.length + 2 * level + open.length + 10 + items.join('').length;
    const fits = rows.length === items.length && length <= WIDTH && lastLevel - level < 3 && !items.some((item) => item.includes('\n'));
    if (fits || host.isBrowser) return `${open} ${items.join(', ')} ${close}`;
    const indent = `\n${'  '.repeat(level)}`;
    return `${open}${indent}  ${rows.join(`,${indent}  `)}${indent}${close}`;
  }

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
    const level = lastLevel = outer.length;
    const inner = (item) => inspect(item, [...outer, value]);
    if (Array.isArray(value) || (ArrayBuffer.isView(value) && 'length' in value)) {
      const prefix = name === 'Array' ? '' : `${name}(${value.length}) `;
      return enclose(`${prefix}[`, firstItems(value, value.length, inner), ']', level, value);
    }
    if (value instanceof Map || value instanceof Set) {
      const show = value instanceof Map ? (pair) => pair.map(inner).join(' => ') : inner;
      return enclose(`${name}(${value.size}) {`, firstItems(value, value.size, show), '}', level);
    }
    if (value instanceof Promise) {
      const [fulfilled, result] = host.promiseOutcome(value);
      return enclose('Promise {', [fulfilled === undefined ? '<pending>' : (fulfilled ? '' : '<rejected> ') + inner(result)], '}', level);
    }
    const fields = Object.keys(value).map((key) => {
      const field = Object.getOwnPropertyDescriptor(value, key);
      return `${/^[A-Za-z_]\w*$/.test(key) ? key : quote(key)}: ${field.get ? '[Getter]' : inner(field.value)}`;
    });
    return enclose(name === 'Object' ? '{' : `${name} {`, fields, '}', level);
  }

  function inspect(value, outer = []) {
    if (typeof value === 'string') return outer.length > 0 ? quote(value) : value;
    if (typeof value === 'bigint') return `${value}n`;
    if (typeof value === 'function') return `[${value.constructor.name}${value.name ? `: ${value.name}` : ' (anonymous)'}]`;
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

  Object.assign(host, { inspect: (value) => inspect(value), inspectQuoted: (value) => (typeof value === 'string' ? quote(value) : inspect(value)), format });
}
