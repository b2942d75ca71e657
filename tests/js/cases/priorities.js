// Profile: browser
const controller = new TaskController({ priority: 'background' });
controller.signal.onprioritychange = (event) => console.log(event.previousPriority, controller.signal.priority);
const post = (name, options) => scheduler.postTask(() => console.log(name), options);
post('old', controller);
post('plain');
post('young', controller);
post('fixed', { signal: controller.signal, priority: 'background' });
controller.setPriority('user-visible');
const doomed = new TaskController({ priority: 'background' });
scheduler.postTask(async () => {
  const finished = Promise.withResolvers();
  scheduler.postTask(finished.resolve, { priority: 'user-blocking' });
  await finished.promise;
  post('goes first');
  await scheduler.yield();
  console.log('resumed');
  setTimeout(async () => {
    post('after a timer');
    await scheduler.yield();
    console.log('a timer inherits nothing');
  });
  doomed.abort();
  await scheduler.yield();
}, doomed).catch((error) => console.log(error.name));
post('delayed', { delay: 1e6, signal: doomed.signal }).catch(() => console.log('cancelled'));
// Prints:
//   background user-visible
//   old
//   plain
//   young
//   fixed
//   goes first
//   resumed
//   cancelled
//   AbortError
//   a timer inherits nothing
//   after a timer
