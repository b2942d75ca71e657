'use strict';
// Small programs that ask the engines what the generated cases do not cover. Each has a twin in
// one of the two probes_test.cpp files, which expects the answer recorded here.
// Usage: node probes.js --browser PATH --node PATH --node10 PATH > ../cases/probes.json
const { parseArgs } = require('util');
const { openChromium } = require('./engine_chromium');
const { openNode } = require('./engine_node');

const ALL = ['browser', 'node', 'node10'];
const NODES = ['node', 'node10'];
const BROWSER = ['browser'];
const RUNS = 5;

// Times are logged to the nearest 10 ms. In a page, a pending timer keeps the run open.
const PRELUDE = `
const clock = typeof now === 'function' ? now : () => performance.now();
const began = clock();
const logTime = (text) => log(text + Math.round((clock() - began) / 10) * 10);
const micro = (task) => Promise.resolve().then(task);
const say = (text) => () => log(text);
const fail = () => { micro(say('microtask')); throw new Error('planted'); };
const onHandled = (hook) => (typeof process === 'object' ? process.on('rejectionHandled', hook)
  : addEventListener('rejectionhandled', hook, { once: true }));
`;
const KEEP_OPEN = 'setTimeout(() => {}, 400);';

const PROBES = {
  IntervalAfterAStall: [ALL, `
    let runs = 0;
    const id = setInterval(() => { logTime(''); if (++runs === 2) clearInterval(id); }, 100);
    spin(540);`],
  OverdueTimersOfTwoDelays: [ALL, `
    setTimeout(say('A'), 200); spin(150);
    setTimeout(say('B'), 100); setTimeout(say('C'), 200); spin(250);`],
  AClearedFirstTimerStillRanksItsList: [ALL, `
    const first = setTimeout(say('A'), 100); spin(50);
    setTimeout(say('B'), 70); setTimeout(say('C'), 100); clearTimeout(first); spin(150);`],
  ZeroDelayAgainstAnOverdueTimer: [ALL, `
    setTimeout(say('overdue'), 10); spin(30); setTimeout(say('zero'), 0); spin(5);`],
  ZeroMeansOneMillisecond: [ALL, `
    setTimeout(say('one'), 1); setTimeout(say('zero'), 0);`],
  CheckpointBetweenLists: [ALL, `
    setTimeout(() => { log('a1'); micro(say('m1')); }, 10);
    setTimeout(() => { log('a2'); micro(say('m2')); }, 10);
    setTimeout(say('b'), 20); spin(40);`],
  IntervalRearmsBetweenCallbackAndCheckpoint: [NODES, `
    let runs = 0;
    const id = setInterval(() => {
      log('interval');
      if (++runs === 2) return clearInterval(id);
      setTimeout(say('from-callback'), 30);
      micro(() => setTimeout(say('from-microtask'), 30));
    }, 30);`],
  APhaseHasNoLimit: [NODES, `
    setImmediate(() => {
      let ran = 0;
      for (let n = 0; n < 5000; n++) setImmediate(() => { if (++ran === 1) { setTimeout(() => log('' + ran), 1); spin(5); } });
    });`],
  OverflowingDelays: [ALL, `
    setTimeout(say('20ms'), 20); setTimeout(say('wrapped-to-40ms'), 2 ** 32 + 40);
    setTimeout(say('month'), 30 * 24 * 3600e3); setTimeout(say('nan'), NaN); setTimeout(say('negative'), -5);`],
  HandledByAnEarlierReport: [ALL, `
    Promise.reject(1); const second = Promise.reject(2);
    onUnhandled((reason) => { log('unhandled' + reason); second.catch(say('caught')); });`],
  HandledLate: [ALL, `
    onUnhandled(say('unhandled')); onHandled(say('handled'));
    const rejected = Promise.reject(1);
    setTimeout(() => { rejected.catch(say('caught')); micro(say('microtask')); log('timer'); }, 20);
    setTimeout(say('next-timer'), 40);`],
  HandledInsideItsOwnReport: [ALL, `
    const rejected = Promise.reject(1);
    onUnhandled(() => { log('unhandled'); rejected.catch(say('caught')); }); onHandled(say('handled'));
    setTimeout(say('end'), 20);`],
  ATimerThrows: [ALL, `
    onUncaught(say('uncaught')); setTimeout(fail, 5); setTimeout(say('second'), 5); setTimeout(say('third'), 5); spin(10);`],
  AnImmediateThrows: [NODES, `
    onUncaught(say('uncaught')); setImmediate(fail); setImmediate(say('second')); setImmediate(say('third'));`],
  TheLastImmediateThrows: [['node'], `
    onUncaught(say('uncaught')); setImmediate(() => { setImmediate(say('next')); setTimeout(say('timer'), 1); spin(3); fail(); });`],
  AListenerThrows: [['browser', 'node'], `
    onUncaught(say('uncaught')); const target = new EventTarget(); target.addEventListener('x', fail); target.addEventListener('x', say('second'));
    target.dispatchEvent(new Event('x')); log('after');`],
  AnUnreferencedImmediateAfterTheLastTimer: [NODES, `
    setTimeout(() => { log('timer'); setImmediate(say('immediate')).unref(); }, 50);`],
  AnUnreferencedImmediateInTheFirstTurn: [NODES, `
    setTimeout(() => { log('timer'); setImmediate(say('immediate')).unref(); }, 1); spin(5);`],
  AnUnreferencedImmediateDoesNotEndAWait: [['node'], `
    setImmediate(() => logTime('immediate')).unref(); setTimeout(say('timer'), 100);`],
  AnUnreferencedTimerFallsDueInTheLastImmediate: [NODES, `
    setImmediate(() => { setTimeout(say('timer'), 1).unref(); spin(5); log('immediate'); });`],
  AChainOfMessages: [['node'], `
    const { port1, port2 } = new MessageChannel();
    port1.on('message', (number) => {
      if (number <= 3 || number >= 1000) log('m' + number);
      if (number === 1) setImmediate(say('immediate'));
      if (number < 1001) port2.postMessage(number + 1); else port1.close();
    });
    port2.postMessage(1);`],
  APromiseOfATimeout: [['node'], `
    setTimeout(say('first'), 5); require('timers/promises').setTimeout(5).then(say('promise')); setTimeout(say('last'), 5);`],
  AnIntervalThrows: [ALL, `
    onUncaught(say('uncaught')); let runs = 0;
    const id = setInterval(() => { log('interval'); if (++runs === 2) clearInterval(id); else fail(); }, 10);`],
  ATickThrows: [NODES, `
    onUncaught(say('uncaught'));
    setImmediate(() => { process.nextTick(fail); process.nextTick(say('tick')); }); setImmediate(say('second'));
    setTimeout(() => { setImmediate(say('immediate')); process.nextTick(fail); process.nextTick(say('tick')); }, 30);`],
  AnUnreferencedTimerThrows: [NODES, `
    onUncaught(say('uncaught'));
    setTimeout(() => { setImmediate(say('first')); fail(); }, 10).unref();
    setTimeout(() => { setImmediate(say('second')); process.nextTick(fail); }, 50).unref();
    setTimeout(fail, 90).unref(); setTimeout(say('last'), 130);`],
  AnIntervalUnrefsItselfAndThrows: [NODES, `
    onUncaught(say('uncaught')); let runs = 0;
    const id = setInterval(() => { log('interval'); id.unref(); if (++runs === 3) clearInterval(id); else throw 1; }, 20);
    setTimeout(say('last'), 150);`],
  Refreshing: [NODES, `
    let runs = 0;
    const timer = setTimeout(() => { logTime('timer'); if (++runs === 1) timer.refresh(); }, 100);
    setTimeout(say('second'), 100); setTimeout(() => timer.refresh(), 50);`],
  BeforeExit: [NODES, `
    let runs = 0;
    process.on('beforeExit', () => { log('before'); micro(say('microtask')); if (++runs === 1) setTimeout(say('timer'), 5); });
    setTimeout(say('never'), 1000).unref();`],

  APostedTaskSettlesAfterItsCheckpoint: [BROWSER, `
    const hops = (name, count = 1) => micro(() => { log(name + count); if (count < 3) hops(name, count + 1); });
    scheduler.postTask(() => { hops('a'); }).then(say('then'));
    scheduler.postTask(() => { hops('b'); throw 1; }).catch(say('caught'));
    scheduler.postTask(async () => { hops('c'); }).then(say('adopted'));`],
  ReportsShareATask: [BROWSER, `
    onUnhandled((reason) => { log('unhandled' + reason); micro(say('microtask')); scheduler.postTask(say('urgent'), { priority: 'user-blocking' }); });
    Promise.reject(1); Promise.reject(2);`],
  AYieldComesFirstInItsPriority: [BROWSER, `
    for (const priority of ['background', 'user-visible', 'user-blocking']) {
      scheduler.postTask(async () => {
        log(priority);
        scheduler.postTask(say('urgent'), { priority: 'user-blocking' }); setTimeout(say('timer'), 0);
        await scheduler.yield(); log('resumed');
        await scheduler.yield(); log('again');
      }, { priority });
      scheduler.postTask(say('next'), { priority });
    }`],
  AYieldInAnIdleCallback: [BROWSER, `
    requestIdleCallback(async () => {
      scheduler.postTask(say('background'), { priority: 'background' }); scheduler.postTask(say('visible'));
      await scheduler.yield(); log('resumed');
    });`],
  DelayedTasksKeepTheirPriority: [BROWSER, `
    scheduler.postTask(say('visible'));
    scheduler.postTask(say('background'), { priority: 'background', delay: 5 });
    scheduler.postTask(say('later'), { delay: 60 });
    scheduler.postTask(say('blocking'), { priority: 'user-blocking', delay: 10 }); spin(20);`],
  AnOverdueFrameAgainstUrgentTasks: [BROWSER, `
    requestAnimationFrame(() => {
      requestAnimationFrame(say('frame'));
      scheduler.postTask(() => { spin(40); scheduler.postTask(say('urgent'), { priority: 'user-blocking' }); }, { priority: 'user-blocking' });
    });`],
  AFloodOfUrgentTasksLetsAFrameIn: [BROWSER, `
    requestAnimationFrame(() => {
      let done = false; let runs = 0;
      requestAnimationFrame(() => { done = true; log('frame-after-' + Math.round(runs / 50) * 100); });
      const work = () => { spin(2); if (!done && ++runs < 175) scheduler.postTask(work, { priority: 'user-blocking' }); };
      scheduler.postTask(work, { priority: 'user-blocking' });
    });`],
  NestedTimersAreClamped: [BROWSER, `
    const nest = (depth) => { setTimeout(() => { log('' + depth); if (depth < 8) nest(depth + 1); }, 0);
      scheduler.postTask(say('task')); };
    nest(1);`],
  NestingPassesThroughMicrotasks: [BROWSER, `
    const nest = (depth) => { setTimeout(() => { log('' + depth); if (depth < 8) micro(() => nest(depth + 1)); }, 0);
      scheduler.postTask(say('task')); };
    nest(1);`],
  AZeroIntervalIsClamped: [BROWSER, `
    let runs = 0;
    const id = setInterval(() => { log('' + ++runs); scheduler.postTask(say('task')); if (runs === 8) clearInterval(id); }, 0);`],
  Priorities: [BROWSER, `
    scheduler.postTask(say('background'), { priority: 'background' });
    scheduler.postTask(() => { log('visible1'); scheduler.postTask(say('blocking3'), { priority: 'user-blocking' }); });
    setTimeout(say('timer'), 0);
    scheduler.postTask(say('visible2'));
    scheduler.postTask(() => { log('blocking1'); micro(say('microtask')); }, { priority: 'user-blocking' });
    scheduler.postTask(say('blocking2'), { priority: 'user-blocking' });`],
  PrioritiesAgainstADueTimer: [BROWSER, `
    setTimeout(say('timer'), 5); spin(20);
    scheduler.postTask(say('background'), { priority: 'background' });
    scheduler.postTask(say('visible'));
    scheduler.postTask(say('blocking'), { priority: 'user-blocking' });`],
  AnimationFrames: [BROWSER, `
    let first, third;
    requestAnimationFrame((time) => {
      first = time; log('a'); micro(say('microtask')); cancelAnimationFrame(third);
      setTimeout(say('timer'), 0);
      requestAnimationFrame((next) => log(next > first ? 'next-frame' : 'same-frame'));
    });
    requestAnimationFrame((time) => log(time === first ? 'b-same-time' : 'b-other-time'));
    third = requestAnimationFrame(say('cancelled'));
    micro(say('before'));`],
  IdleCallbacks: [BROWSER, `
    requestIdleCallback((deadline) => {
      log(deadline.didTimeout ? 'timed-out' : deadline.timeRemaining() <= 50 ? 'idle1' : 'too-long');
      micro(say('microtask')); requestIdleCallback(say('next-period')); scheduler.postTask(say('task-between'));
    });
    requestIdleCallback(say('idle2'));
    cancelIdleCallback(requestIdleCallback(say('cancelled')));
    scheduler.postTask(say('background'), { priority: 'background' });`],
  IdleTimeout: [BROWSER, `
    let done = false;
    requestIdleCallback((deadline) => { done = true; log(deadline.didTimeout + ':' + deadline.timeRemaining()); }, { timeout: 30 });
    const work = () => { spin(2); if (!done) scheduler.postTask(work); };
    scheduler.postTask(work);`],
  CaptureAndBubble: [BROWSER, `
    for (const node of [outer, middle, inner]) {
      node.addEventListener('x', (event) => log(node.id + '-bubble' + event.eventPhase));
      node.addEventListener('x', (event) => log(node.id + '-capture' + event.eventPhase), true);
    }
    inner.dispatchEvent(new Event('x', { bubbles: true })); log('|');
    inner.dispatchEvent(new Event('x'));`],
  Stopping: [BROWSER, `
    outer.addEventListener('x', say('outer'));
    inner.addEventListener('x', (event) => { log('stop'); event.stopPropagation(); }, { once: true });
    inner.addEventListener('x', say('sibling'));
    middle.addEventListener('x', (event) => { log('stop-now'); event.stopImmediatePropagation(); });
    middle.addEventListener('x', say('skipped'));
    inner.addEventListener('y', (event) => { log('capture-stop'); event.stopPropagation(); }, true);
    inner.addEventListener('y', say('bubble-at-target'));
    for (const type of ['x', 'x', 'y']) { inner.dispatchEvent(new Event(type, { bubbles: true })); log('|'); }`],
  ListenersChangeDuringDispatch: [BROWSER, `
    const removed = say('removed');
    inner.addEventListener('x', () => { log('capture'); inner.addEventListener('x', say('added-by-capture')); }, { capture: true, once: true });
    inner.addEventListener('x', () => {
      log('first'); inner.removeEventListener('x', removed);
      inner.addEventListener('x', say('added-here')); outer.addEventListener('x', say('added-above'));
      inner.dispatchEvent(new Event('x')); log('nested-done');
    }, { once: true });
    inner.addEventListener('x', removed);
    inner.dispatchEvent(new Event('x', { bubbles: true }));`],
  PreventDefault: [BROWSER, `
    inner.addEventListener('x', (event) => event.preventDefault());
    log('' + inner.dispatchEvent(new Event('x', { cancelable: true })));
    log('' + inner.dispatchEvent(new Event('x')));`],
  ObserverRecords: [BROWSER, `
    const show = (name) => (records) => log(name + ':' + records.map((r) => r.attributeName + '=' + r.oldValue).join());
    const [a, b, c] = ['a', 'b', 'c'].map((name) => new MutationObserver(show(name)));
    for (const each of [c, b, a]) each.observe(inner, { attributeOldValue: true });
    micro(say('before'));
    inner.setAttribute('x', '1'); micro(say('after')); inner.setAttribute('x', '1');
    inner.removeAttribute('x'); inner.removeAttribute('absent');
    show('taken')(b.takeRecords()); c.disconnect();`],
  AsyncGeneratorHops: [ALL, `
    const hops = (count) => micro(() => { log('m' + count); if (count < 12) hops(count + 1); });
    async function* values() { log('start'); yield 1; log('resumed'); await 0; yield Promise.resolve(2); log('end'); }
    const generator = values();
    hops(1);
    for (const name of 'abcd') generator.next().then((step) => log(name + (step.done ? '-' : step.value)));`],
  AsyncGeneratorThatThrows: [ALL, `
    const hops = (count) => micro(() => { log('m' + count); if (count < 12) hops(count + 1); });
    async function* values() {
      try { yield Promise.reject(new Error('')); } catch (error) { log('caught'); }
      yield 1;
      throw new Error('');
    }
    const generator = values();
    const ask = (name) => generator.next().then((step) => log(name + (step.done ? '-' : step.value)), say(name + '!'));
    hops(1);
    ask('a').then(() => { ask('b'); ask('c'); log('asked'); });`],
};

async function ask(engine, profile, source) {
  const answers = new Map();
  for (let run = 0; run < RUNS; run++) {
    const answer = (await engine.run(PRELUDE + source + (profile === 'browser' ? KEEP_OPEN : ''))).join(' ');
    answers.set(answer, (answers.get(answer) ?? 0) + 1);
  }
  return [...answers].sort((a, b) => b[1] - a[1]);
}

async function main() {
  const { values: paths } = parseArgs({ options: Object.fromEntries(ALL.map((name) => [name, { type: 'string' }])) });
  const recorded = {};
  for (const profile of ALL) {
    if (!paths[profile]) throw new Error(`pass --${profile} PATH`);
    const engine = await (profile === 'browser' ? openChromium : openNode)(paths[profile]);
    recorded[profile] = { engine: engine.version };
    try {
      for (const [name, [profiles, source]] of Object.entries(PROBES)) {
        if (!profiles.includes(profile)) continue;
        const answers = await ask(engine, profile, source);
        if (answers.length > 1) console.error(`${profile} ${name} varies: ${JSON.stringify(answers)}`);
        recorded[profile][name] = answers[0][0];
      }
    } finally {
      await engine.close();
    }
  }
  console.log(JSON.stringify(recorded, null, 2));
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
