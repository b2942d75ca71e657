// Profile: browser
const [slow, doomed] = [new TaskController({ priority: 'background' }), new TaskController()];
scheduler.postTask(() => console.log('user-visible'));
scheduler.postTask(() => console.log('raised'), { signal: slow.signal });
scheduler.postTask(() => console.log('aborted'), { signal: doomed.signal }).catch((error) => console.log(error.name));
slow.setPriority('user-blocking');
doomed.abort();
// Prints:
//   AbortError
//   raised
//   user-visible
