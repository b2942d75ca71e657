// The engine's side of ES modules. globals/modules.js finds and reads them.
#include <js/Modules.h>
#include <js/Promise.h>

#include "spidermonkey.hpp"

namespace script {
namespace {

Value specifier_of(JS::HandleObject request) {
  return keep(JS::StringValue(checked(JS::GetModuleRequestSpecifier(context(), request))));
}

JSObject* resolve(JSContext* /*context*/, JS::HandleValue name, JS::HandleObject request) {
  Value module;
  return guarded([&] { module = shared.held.resolve({specifier_of(request), keep(name)}); })
             ? object_of(module)
             : nullptr;
}

bool import_later(JSContext* engine, JS::HandleValue name, JS::HandleObject request,
                  JS::HandleObject promise) {
  return guarded([&] {
    const Value imported = shared.held.import_later({specifier_of(request), keep(name)});
    checked(JS::ResolvePromise(engine, promise, JS::RootedValue(engine, raw(imported))));
  });
}

bool fill_meta(JSContext* /*context*/, JS::HandleValue name, JS::HandleObject meta) {
  return guarded([&] { shared.held.fill_meta({keep(JS::ObjectValue(*meta)), keep(name)}); });
}

}  // namespace

Value Engine::compile_module(const std::string& file, std::string_view source, const Value& name) {
  Source code(file, source);
  JSObject* module = checked(JS::CompileModule(context(), code.options, code.text));
  JS::SetModulePrivate(module, raw(name));
  return keep(JS::ObjectValue(*module));
}

Value Engine::evaluate_module(const Value& module) {
  const JS::RootedObject record(context(), object_of(module));
#if MOZJS_MAJOR_VERSION >= 128
  checked(JS::ModuleLink(context(), record));
#else
  checked(JS::ModuleInstantiate(context(), record));
#endif
  JS::RootedValue promise(context());
  checked(JS::ModuleEvaluate(context(), record, &promise));
  return keep(promise);
}

Value Engine::namespace_of(const Value& module) {
  const JS::RootedObject record(context(), object_of(module));
  return keep(JS::ObjectValue(*checked(JS::GetModuleNamespace(context(), record))));
}

void Engine::set_module_hooks(Value on_resolve, Value on_import, Value on_meta) {
  shared.held.resolve = std::move(on_resolve);
  shared.held.import_later = std::move(on_import);
  shared.held.fill_meta = std::move(on_meta);
  JSRuntime* runtime = JS_GetRuntime(context());
  JS::SetModuleResolveHook(runtime, resolve);
  JS::SetModuleDynamicImportHook(runtime, import_later);
  JS::SetModuleMetadataHook(runtime, fill_meta);
}

}  // namespace script
