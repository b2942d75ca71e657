// Profile: node
import fs, { readFile } from 'fs';
import EventEmitter, { once } from 'node:events';
setTimeout(() => console.log('timeout'), 0);
setImmediate(() => console.log('immediate'));
process.nextTick(() => console.log('tick'));
queueMicrotask(() => console.log('microtask'));
console.log(typeof require, this, fs.readFile === readFile, once === EventEmitter.once, import.meta.url.endsWith('.mjs'));
const { setTimeout: sleep } = await import('timers/promises');
console.log(await sleep(20, 'slept'));
await import('./absent.mjs').catch((error) => console.log(error.code));
process.on('exit', (code) => console.log('exit', code));
// Prints:
//   undefined undefined true true true
//   microtask
//   tick
//   immediate
//   timeout
//   slept
//   ERR_MODULE_NOT_FOUND
//   exit 0
