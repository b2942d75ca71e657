// `require`, for the few modules that put work on the loop.
(host) => {
  'use strict';
  const { Error, Map, Object, Promise, String, TypeError, Uint8Array, setImmediate, setTimeout } = globalThis;

  function checkEncoding(encoding) {
    if (!/^utf-?8$/i.test(encoding)) throw host.unavailable(`The encoding '${encoding}'`);
  }

  class Buffer extends Uint8Array {
    toString(encoding = 'utf8') {
      checkEncoding(encoding);
      return host.decode(this);
    }
  }

  function readFile(path, ...rest) {
    const callback = rest.pop();
    const encoding = typeof rest[0] === 'string' ? rest[0] : rest[0]?.encoding;
    host.checkFunction(callback);
    if (typeof path !== 'string') throw new TypeError('the path must be a string');
    if (encoding) checkEncoding(encoding);
    // It is made here, so that it names the line that asked.
    const error = new Error();
    host.readFile(path, (bytes, code, message) => {
      if (!bytes) callback(Object.assign(error, { message: `${code}: ${message}`, code, path }));
      else callback(null, encoding ? host.decode(bytes) : new Buffer(bytes.buffer));
    });
  }

  function refuseSignal(name, options) {
    if (options?.signal) throw host.unavailable(`The signal of ${name}`);
  }

  const wait = (name, start, value, options) => new Promise((resolve) => {
    refuseSignal(name, options);
    const handle = start(() => resolve(value));
    if (options?.ref === false) host.setReferenced(handle, false);
  });

  const fsPromises = host.only('fs/promises', {
    readFile: (path, options) => new Promise((resolve, reject) => {
      refuseSignal('readFile', options);
      readFile(path, options, (error, content) => (error ? reject(error) : resolve(content)));
    }),
  });

  const modules = new Map([
    ['fs', host.only('fs', { readFile, promises: fsPromises })],
    ['fs/promises', fsPromises],
    ['timers/promises', host.only('timers/promises', {
      setTimeout: (delay, value, options) => wait('setTimeout', (run) => setTimeout(run, delay), value, options),
      setImmediate: (value, options) => wait('setImmediate', setImmediate, value, options),
    })],
  ]);

  globalThis.require = (name) => {
    const module = modules.get(String(name).replace(/^node:/, ''));
    if (!module) throw host.unavailable(`The module '${name}'`);
    return module;
  };
}
