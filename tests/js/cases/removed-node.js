// Profile: browser
const button = document.body.appendChild(document.createElement('button'));
button.setAttribute('style', 'color: red');
new MutationObserver((records) => console.log(records.map((record) => record.type).join())).observe(document.body, { childList: true, attributes: true, subtree: true });
button.remove();
button.style.width = '1px';
queueMicrotask(() => button.setAttribute('disabled', ''));
button.onclick = () => console.log('clicked');
queueMicrotask(() => { button.click(); console.log(button.getAttribute('style')); });
// Prints:
//   childList,attributes
//   color: red; width: 1px;
