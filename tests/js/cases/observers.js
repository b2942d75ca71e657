// Profile: browser
const [outer, inner] = [document.createElement('div'), document.createElement('p')];
const describe = ({ type, target, attributeName, oldValue, addedNodes, removedNodes }) => [type, target.nodeName, attributeName, oldValue, addedNodes.length, removedNodes.length].join('/');
const observer = new MutationObserver((records) => console.log(records.map(describe).join(' ')));
observer.observe(outer, { childList: true, subtree: true, attributeFilter: ['id', 'style'], characterDataOldValue: true });
Promise.resolve().then(() => console.log('before'));
outer.append(inner, 'text');
inner.textContent = 'one';
inner.firstChild.data = 'two';
inner.className = 'filtered out';
inner.style.color = 'red';
outer.innerHTML = '';
Promise.resolve().then(() => console.log('after'));
// Prints:
//   before
//   childList/DIV///2/0 childList/P///1/0 characterData/#text//one/0/0 attributes/P/style//0/0 childList/DIV///0/2
//   after
