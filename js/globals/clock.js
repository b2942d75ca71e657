// `performance`, `process.hrtime`, and `Date` on the simulated clock.
(host) => {
  'use strict';
  const { BigInt, Date, Math, Object, Proxy, Reflect, SyntaxError } = globalThis;
  const timeOrigin = Date.now();
  let entries = [];

  function timeOf(mark) {
    const time = typeof mark === 'number' ? mark : performance.getEntriesByName(mark, 'mark').at(-1)?.startTime;
    if (time === undefined) throw new SyntaxError(`The mark '${mark}' does not exist`);
    return time;
  }
  const record = (name, entryType, startTime, duration) => entries[entries.push({ name, entryType, startTime, duration }) - 1];
  const clear = (type) => (name) => {
    entries = entries.filter((entry) => entry.entryType !== type || (name !== undefined && entry.name !== name));
  };

  const performance = host.only('performance', {
    now: () => host.now(),
    timeOrigin,
    mark: (name) => record(name, 'mark', host.now(), 0),
    measure(name, ...range) {
      const { start = 0, end = host.now() } = typeof range[0] === 'object' ? range[0] : { start: range[0], end: range[1] };
      return record(name, 'measure', timeOf(start), timeOf(end) - timeOf(start));
    },
    getEntries: () => [...entries].sort((a, b) => a.startTime - b.startTime),
    getEntriesByType: (type) => performance.getEntries().filter((entry) => entry.entryType === type),
    getEntriesByName: (name, type) => performance.getEntries().filter((entry) => entry.name === name && entry.entryType === (type ?? entry.entryType)),
    clearMarks: clear('mark'),
    clearMeasures: clear('measure'),
  });
  host.provide({ performance });
  host.modules.perf_hooks = host.only('perf_hooks', { performance });

  const nanoseconds = () => Math.round(host.now() * 1e6);
  host.process.uptime = () => host.now() / 1000;
  host.process.hrtime = Object.assign((since = [0, 0]) => {
    const length = nanoseconds() - since[0] * 1e9 - since[1];
    return [Math.floor(length / 1e9), length % 1e9];
  }, { bigint: () => BigInt(nanoseconds()) });

  if (host.isSimulated()) {
    const now = () => timeOrigin + Math.floor(host.now());
    Date.now = now;
    globalThis.Date = new Proxy(Date, {
      apply: () => new Date(now()).toString(),
      construct: (target, values, made) => Reflect.construct(target, values.length > 0 ? values : [now()], made),
    });
  }
}
