// Profile: node
import { nextTick } from 'node:process';
import { setTimeout as sleep } from 'node:timers/promises';
nextTick(() => console.log('tick'));
await null;
console.log('after await');
await sleep(1);
console.log('after sleep');
// Prints:
//   after await
//   tick
//   after sleep
