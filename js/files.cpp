// The host's functions for files and bytes.
#include <cstring>

#include "host.hpp"

namespace script {

void add_files(Host& host) {
  host.define("decode", [](const Engine::Arguments& bytes) { return Value(bytes[0].bytes()); });
  host.define("readFile", [&host](const Engine::Arguments& arguments) {
    const tl::Site site = Engine::caller();
    const auto deliver = [callback = host.callback(arguments[1], {"io", "fs.readFile"}, site)](
                             const tl::Settled<std::string>& read) {
      if (read.value) return callback({Value::from_bytes(*read.value)});
      try {
        std::rethrow_exception(read.reason);
      } catch (const std::system_error& error) {
        callback({Value(), std::string(strerrorname_np(error.code().value())),
                  std::string(error.what())});
      }
    };
    host.io.read_file(arguments[0].text(), deliver, {}, site);
    return Value();
  });
}

}  // namespace script
