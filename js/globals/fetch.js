// `fetch`, whose body comes whole.
(host) => {
  'use strict';
  const { ArrayBuffer, JSON, Object, Promise, String, Symbol, TypeError, Uint8Array } = globalThis;

  const call = (start, ...values) => new Promise((resolve, reject) => {
    // It is made here, so that it names the line that asked.
    const error = new TypeError();
    const settle = (message, value) => (message === undefined ? resolve(value) : reject(Object.assign(error, { message })));
    start(...values, host.shown(settle, 'io', start === host.fetch ? 'fetch' : "a response's body"));
  });

  class Headers {
    #pairs = [];

    constructor(pairs = {}) {
      for (const [name, value] of pairs[Symbol.iterator] ? pairs : Object.entries(pairs)) this.append(name, value);
    }

    append(name, value) { this.#pairs.push([String(name).toLowerCase(), String(value)]); }
    has(name) { return this.get(name) !== null; }
    [Symbol.iterator]() { return this.#pairs.values(); }

    get(name) {
      const values = this.#pairs.filter(([each]) => each === String(name).toLowerCase()).map(([, value]) => value);
      return values.length > 0 ? values.join(', ') : null;
    }
  }

  function toResponse([status, url, headers, body]) {
    let isUsed = false;
    async function bytes() {
      if (isUsed) throw new TypeError('the body has already been read');
      isUsed = true;
      return call(host.readBody, body);
    }
    const text = async () => host.decode(await bytes()).replace(/^\uFEFF/, '');
    return host.only('response', {
      status, url, ok: status >= 200 && status < 300, headers: new Headers(headers),
      text, json: async () => JSON.parse(await text()), arrayBuffer: async () => (await bytes()).buffer,
    });
  }

  globalThis.Headers = Headers;
  globalThis.fetch = async (url, { method = 'GET', headers, body, ...other } = {}) => {
    if (!host.fetch) throw new TypeError('this tickloop-js was built without libcurl, and so has no fetch');
    if (host.isSimulated()) throw new TypeError('fetch needs --clock steady, since a real server does not keep simulated time');
    for (const name of Object.keys(other)) throw host.unavailable(`The option ${name} of fetch`);
    const all = new Headers(headers);
    const binary = body instanceof ArrayBuffer ? new Uint8Array(body) : ArrayBuffer.isView(body) && body;
    if (!binary && body != null && !all.has('content-type')) all.append('content-type', 'text/plain;charset=UTF-8');
    return toResponse(await call(host.fetch, String(url), String(method), [...all], binary || host.encode(body ?? '')));
  };
}
