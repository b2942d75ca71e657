// Runs the main script, as a classic script, a CommonJS module or an ES module, and loads what it asks for.
(host) => {
  'use strict';
  const { Error, Function, JSON, Map, Object, Promise, String, Symbol, SyntaxError } = globalThis;
  const { modules, wholePath } = host;
  const { readFileSync } = modules.fs;
  const PARAMETERS = 'exports, require, module, __filename, __dirname';

  const promisify = Object.assign((original) => {
    host.check(original, 'function', 'original');
    return original[promisify.custom] ?? function promised(...values) {
      return new Promise((resolve, reject) => original.call(this, ...values, (error, value) => (error ? reject(error) : resolve(value))));
    };
  }, { custom: Symbol.for('nodejs.util.promisify.custom') });
  modules.util = host.only('util', {
    promisify, inspect: host.inspectQuoted, format: (...values) => host.format(values),
    inherits: (Child, Parent) => void Object.setPrototypeOf(Child.prototype, Parent.prototype),
  });

  const directoryOf = (path) => path.replace(/(?!^)\/[^/]*$|[^/]*$/, '');
  function pathFrom(referrer, relative) {
    const parts = [];
    for (const part of (relative.startsWith('/') ? relative : `${directoryOf(referrer)}/${relative}`).split('/')) {
      if (part === '..') parts.pop();
      else if (part !== '.' && part !== '') parts.push(part);
    }
    return `/${parts.join('/')}`;
  }
  const sourceOf = (path) => (path === wholePath ? host.source : readFileSync(path, 'utf8').replace(/^\uFEFF/, ''));
  const nameOf = (path) => (path === wholePath ? host.file : path);
  const withoutShebang = (source) => source.replace(/^#!/, '//');

  // Returns a built-in module's name, or a file's path.
  function locate(specifier, referrer, endings, code) {
    const name = String(specifier).replace(/^node:/, '');
    if (name in modules) return name;
    if (!/^\.{0,2}\//.test(name)) throw Object.assign(host.unavailable(`The module '${specifier}'`), { code });
    const path = endings.map((ending) => pathFrom(referrer, name + ending)).find((each) => host.fileSize(each) >= 0);
    if (!path) throw host.error(Error, code, `Cannot find module '${specifier}'`);
    return path;
  }

  function packageType(path) {
    const manifest = pathFrom(path, 'package.json');
    if (host.fileSize(manifest) >= 0) return JSON.parse(sourceOf(manifest)).type;
    return directoryOf(path) === '/' ? undefined : packageType(directoryOf(path));
  }

  // By its name, its package, or else by syntax that only a module may have.
  function isModule(path) {
    if (/\.(mjs|cjs|json)$/.test(path)) return path.endsWith('.mjs');
    const type = host.isBrowser ? undefined : packageType(path);
    const source = sourceOf(path);
    if (type || !/\b(import|export|await)\b/.test(source)) return type === 'module';
    try {
      Function(withoutShebang(source));
      return false;
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      return /import|export|await/.test(error.message) || !host.attempt(() => host.compileModule(nameOf(path), source, path));
    }
  }

  function noteSource(source) {
    host.mayYield ||= /\byield\b/.test(source);
    return source;
  }

  const commonModules = new Map();
  // Returns a function that runs it.
  function compileCommon(path) {
    const module = { exports: {}, filename: path, id: path === wholePath ? '.' : path };
    const body = host.evaluate(nameOf(path), `(function (${PARAMETERS}) {${withoutShebang(noteSource(sourceOf(path)))}\n})`);
    commonModules.set(path, module);
    return () => body.call(module.exports, module.exports, requireFrom(path), module, path, directoryOf(path));
  }

  const requireFrom = (referrer) => Object.assign((specifier) => {
    const path = locate(specifier, referrer, ['', '.js', '.json', '/index.js'], 'MODULE_NOT_FOUND');
    if (path in modules) return modules[path];
    if (commonModules.has(path)) return commonModules.get(path).exports;
    if (isModule(path)) throw host.unavailable('require of an ES module');
    if (path.endsWith('.json')) commonModules.set(path, { exports: JSON.parse(sourceOf(path)) });
    else compileCommon(path)();
    return commonModules.get(path).exports;
  }, { main: commonModules.get(wholePath) });
  modules.module = host.only('module', { createRequire: (url) => requireFrom(String(url).replace(/^file:\/\//, '')) });

  // An ES module that passes on a built-in one, or a CommonJS file.
  function standIn(path) {
    const names = path in modules ? Object.keys(modules[path]) : [...sourceOf(path).matchAll(/\bexports\.([A-Za-z_$][\w$]*)\s*=/g)].map((match) => match[1]);
    const exports = names.filter((name, index) => name !== 'default' && names.indexOf(name) === index);
    return `const all = import.meta.require(${JSON.stringify(path)}); export default all;
      ${exports.map((name, index) => `const value${index} = all.${name}; export { value${index} as ${name} };`).join('')}`;
  }

  const esModules = new Map();
  function load(path) {
    if (!esModules.has(path)) {
      const isOwn = !(path in modules) && isModule(path);
      esModules.set(path, isOwn ? host.compileModule(nameOf(path), noteSource(sourceOf(path)), path) : host.compileModule(`tickloop:${path}`, standIn(path), ''));
    }
    return esModules.get(path);
  }

  const locateImport = (specifier, referrer) => locate(specifier, referrer || wholePath, [''], 'ERR_MODULE_NOT_FOUND');
  host.setModuleHooks(
    (specifier, referrer) => load(locateImport(specifier, referrer)),
    async (specifier, referrer) => {
      const path = locateImport(specifier, referrer);
      if (!(path in modules) && !esModules.has(path)) await new Promise((resolve) => host.readInTurns(path, host.shown(resolve, 'io', 'import')));
      await null;
      await host.evaluateModule(load(path));
      return host.namespaceOf(load(path));
    },
    (meta, path) => Object.assign(meta, path ? { url: `file://${path}`, filename: path, dirname: directoryOf(path) } : { require: requireFrom(wholePath) }));

  function runMainModule(module) {
    host.isAwaitedAtTop = true;
    const finish = () => { host.isAwaitedAtTop = false; };
    host.evaluateModule(module).then(finish, (error) => (finish(), host.uncaught(error, undefined, 'unhandledRejection')));
  }

  // Compiles the main script. Returns whether Node would start its loop after it.
  let start;
  host.prepare = () => {
    const asModule = isModule(wholePath);
    if (asModule) {
      const module = load(wholePath);
      // Node reads a module with its loop, so the body runs in a microtask of the poll phase.
      start = host.isBrowser ? () => runMainModule(module)
        : () => host.postInput(() => host.queueMicrotask(host.shown(() => runMainModule(module), 'module', 'the main module', 0)));
    } else if (host.isBrowser) {
      host.provide({ require: requireFrom(wholePath), __filename: wholePath, __dirname: directoryOf(wholePath) }, 'node');
      start = () => host.evaluate(host.file, noteSource(host.source));
    } else {
      start = compileCommon(wholePath);
    }
    return !asModule && !host.isBrowser;
  };
  host.main = () => {
    if (host.explains) host.trace();
    const failure = host.attempt(start);
    if (failure) host.uncaught(...failure);
    host.loaded();
  };
}
