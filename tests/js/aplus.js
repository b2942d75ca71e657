'use strict';
// Runs the Promises/A+ suite against tl::Promise, which aplus.cpp provides as `native`. tickloop keeps the
// state, calls the handlers and adopts its own promises. C++ has no thenables, so this bridges those.

class Bridged {
  constructor(number) { this.number = number; }

  then(onValue, onReason) {
    const wrap = (handler) => typeof handler === 'function' && ((value) => outcome(handler(value), derived));
    const handlers = [wrap(onValue), wrap(onReason)];
    const derived = new Bridged(native.then(this.number, ...(handlers.some(Boolean) ? handlers : [(value) => [value]])));
    return derived;
  }
}

// What `promise` becomes when it is resolved with `value`: [value], or [undefined, a promise to adopt].
function outcome(value, promise) {
  if (value === promise) throw new TypeError('a promise was resolved with itself');
  if (value instanceof Bridged) return [undefined, value.number];
  const then = Object(value) === value ? value.then : undefined;
  if (typeof then !== 'function') return [value];
  const bridge = deferred(promise);
  try {
    then.call(value, bridge.resolve, bridge.reject);
  } catch (error) {
    bridge.reject(error);
  }
  return [undefined, bridge.promise.number];
}

function deferred(follower) {
  const promise = new Bridged(native.make());
  // A getter of `then` must not be read by a call that has lost.
  let isResolved = false;
  function resolve(value) {
    if (isResolved) return;
    isResolved = true;
    try {
      native.resolve(promise.number, outcome(value, follower ?? promise));
    } catch (error) {
      native.reject(promise.number, error);
    }
  }
  return { promise, resolve, reject: (reason) => native.reject(promise.number, reason) };
}

const settledBy = (how) => (value) => {
  const made = deferred();
  made[how](value);
  return made.promise;
};
globalThis.adapter = { deferred, resolved: settledBy('resolve'), rejected: settledBy('reject') };

// The little of Mocha, of `assert` and of CommonJS that the suite uses.
const assert = (truth) => { if (!truth) throw new Error('an assertion failed'); };
Object.assign(assert, { ok: assert, notStrictEqual: (a, b) => assert(a !== b), strictEqual: (a, b) => assert(a === b), equal: (a, b) => assert(a == b) });
const tests = [];
let group = { name: '', before: [], after: [] };
Object.assign(globalThis, {
  describe(name, body) {
    const outer = group;
    group = { name: `${outer.name} ${name}`, before: [...outer.before], after: [...outer.after] };
    body();
    group = outer;
  },
  specify: (name, body) => tests.push({ group, name, body }),
  beforeEach: (hook) => group.before.push(hook),
  afterEach: (hook) => group.after.push(hook),
});

function load(file) {
  const exports = {};
  const find = (name) => ({ assert, sinon: globalThis.sinon }[name] ?? load(`${file.replace(/[^/]*$/, '')}${name}.js`));
  new Function('exports', 'require', native.read(file))(exports, find);
  return exports;
}

async function main() {
  new Function('require', 'document', 'window', native.read(`${native.suite}/sinon/pkg/sinon.js`)).call(globalThis);
  for (const name of '2.1.2 2.1.3 2.2.1 2.2.2 2.2.3 2.2.4 2.2.5 2.2.6 2.2.7 2.3.1 2.3.2 2.3.3 2.3.4'.split(' ')) {
    load(`${native.suite}/promises-aplus-tests/lib/tests/${name}.js`);
  }
  let passed = 0;
  let finish;
  process.on('uncaughtException', (error) => finish(error));
  for (const { group: { name: groupName, before, after }, name, body } of tests) {
    before.forEach((hook) => hook());
    const limit = setTimeout(() => finish(new Error('it timed out')), 200);
    const failure = await new Promise((resolve) => {
      finish = resolve;
      body(resolve);
      if (body.length === 0) resolve();
    }).catch((error) => error);
    clearTimeout(limit);
    after.forEach((hook) => hook());
    if (failure) console.log(`${groupName} ${name}: ${failure}`);
    else passed++;
  }
  console.log(`${passed} of ${tests.length} passed`);
  process.exitCode = passed === tests.length && passed > 0 ? 0 : 1;
}

process.exitCode = 1;
main().catch((error) => console.log(error, error.stack));
