// The host's functions for `fetch`.

#include "host.hpp"

namespace script {
namespace {

/// Calls `callback` with the message of the failure, or with `undefined` and what `convert` makes
/// of the value.
template <class T, class F>
void when_settled(tl::Promise<T> promise, const Value& callback, tl::Site site, F convert) {
  const auto fail = [callback](const std::exception_ptr& reason) {
    try {
      std::rethrow_exception(reason);
    } catch (const std::exception& error) {
      callback({std::string(error.what())});
    }
  };
  promise.then([callback, convert](T value) { callback({Value(), convert(std::move(value))}); },
               fail, site);
}

Value describe_response(tl::Response response) {
  std::vector<Value> headers;
  for (const auto& [name, value] : response.headers) headers.push_back(Value::array({name, value}));
  return Value::array({response.status, response.url, Value::array(headers),
                       Value::owning(std::make_shared<tl::Response>(response))});
}

}  // namespace

void add_fetch(Host& host) {
  host.define("encode", [](const Arguments& text) { return Value::from_bytes(text[0].text()); });
  host.define("fetch", [&host, client = std::optional<tl::HttpClient>()](
                           const Arguments& arguments) mutable {
    const auto& [url, method, headers, body, callback] = arguments;
    tl::RequestOptions request{.method = method.text(), .body = body.bytes()};
    for (int index = 0; index < headers.get("length").number(); ++index) {
      const Value pair = headers.get(std::to_string(index).c_str());
      request.headers.emplace_back(pair.get("0").text(), pair.get("1").text());
    }
    if (!client) client.emplace(host.io);
    const tl::Site site = Engine::caller();
    when_settled<tl::Response>(client->fetch(url.text(), std::move(request), {}, site), callback,
                               site, describe_response);
    return Value();
  });
  host.define("readBody", [](const Arguments& arguments) {
    const tl::Site site = Engine::caller();
    when_settled(arguments[0].owned<tl::Response>().text(), arguments[1], site, Value::from_bytes);
    return Value();
  });
}

}  // namespace script
