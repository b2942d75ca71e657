// Profile: browser
const target = document.createElement('p');
const event = new Event('x', { cancelable: true });
const controller = new AbortController();
target.addEventListener('x', () => { event.preventDefault(); console.log('passive', event.defaultPrevented); }, { passive: true, signal: controller.signal });
target.addEventListener('x', () => {
  event.returnValue = false;
  try { target.dispatchEvent(event); } catch (error) { console.log(error.name); }
});
target.addEventListener('x', () => { event.stopPropagation(); console.log(event.cancelBubble); });
console.log(target.dispatchEvent(event), event.eventPhase, event.currentTarget, event.isTrusted, event.cancelBubble);
controller.abort();
target.dispatchEvent(event);
console.log(typeof process, typeof setImmediate, window.setImmediate === undefined);
// Prints:
//   passive false
//   InvalidStateError
//   true
//   false 0 null false false
//   InvalidStateError
//   true
//   undefined undefined true
