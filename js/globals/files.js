// `readFile` of `fs` and `fs/promises`.
(host) => {
  'use strict';
  const { Error, Math, Object, Promise, Uint8Array } = globalThis;
  const CHUNK_BYTES = 512 * 1024;

  function checkEncoding(encoding) {
    if (!/^utf-?8$/i.test(encoding)) throw host.unavailable(`The encoding '${encoding}'`);
  }

  class Buffer extends Uint8Array {
    toString(encoding = 'utf8') {
      checkEncoding(encoding);
      return host.decode(this);
    }
  }

  // Returns a function that turns what the host has read into [error, content].
  function prepare(path, options) {
    host.check(path, 'string', 'path');
    const encoding = typeof options === 'string' ? options : options?.encoding;
    if (encoding) checkEncoding(encoding);
    // It is made here, so that it names the line that asked.
    const error = new Error();
    return ([bytes, code, text]) => (bytes ? [null, encoding ? host.decode(bytes) : new Buffer(bytes.buffer)]
      : [Object.assign(error, { message: `${code}: ${text.toLowerCase()}, open '${path}'`, code, syscall: 'open', path })]);
  }

  // The reads that have had their turns. They are delivered in that order, whichever the pool ends first.
  const due = [];
  function deliverDue() {
    while (due[0]?.outcome) {
      const { callback, outcome } = due.shift();
      host.postInput(callback, outcome);
    }
  }

  // Node opens, measures, reads and closes a file in a turn each, and takes another for each further chunk.
  host.readInTurns = (path, callback) => {
    const size = host.fileSize(path);
    const read = { callback };
    let turns = size < 0 ? 1 : 3 + Math.max(Math.ceil((size ?? 0) / CHUNK_BYTES), 1);
    const takeTurn = () => {
      if (turns-- > 0) return host.setImmediate(takeTurn);
      due.push(read);
      return deliverDue();
    };
    // A pipe may never end, so it takes its place in the order only when it has.
    const arrive = (outcome) => {
      read.outcome = outcome;
      if (size === undefined) takeTurn();
      else deliverDue();
    };
    if (size !== undefined) takeTurn();
    // A simulated loop hears of the pool only when it has nothing else to do.
    if (host.isSimulated() && size !== undefined) arrive(host.readNow(path));
    else host.readLater(path, arrive);
  };

  function readFile(path, ...rest) {
    const callback = rest.pop();
    host.check(callback, 'function', 'cb');
    const convert = prepare(path, rest[0]);
    const signal = rest[0]?.signal;
    host.checkSignal(signal);
    if (signal?.aborted) return void callback(host.abortError(signal));
    host.readInTurns(path, host.shown((outcome) => callback(...(signal?.aborted ? [host.abortError(signal)] : convert(outcome))), 'io', 'fs.readFile'));
  }

  function readFileSync(path, options) {
    const [error, content] = prepare(path, options)(host.readNow(path));
    if (error) throw error;
    return content;
  }

  const promises = host.modules['fs/promises'] = host.only('fs/promises', {
    readFile: (path, options) => new Promise((resolve, reject) => readFile(path, options, (error, content) => (error ? reject(error) : resolve(content)))),
  });
  host.modules.fs = host.only('fs', { readFile, readFileSync, promises });
}
