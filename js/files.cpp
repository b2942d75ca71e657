// The host's functions for files and bytes.
#include <cstring>
#include <future>

#include "host.hpp"

namespace script {
namespace {

/// [bytes], or [undefined, the error's code, its text].
Value to_script(const tl::Settled<std::string>& read) {
  if (read.value) return Value::array({Value::from_bytes(*read.value)});
  const std::error_code error = read.error();
  if (!error) std::rethrow_exception(read.reason);
  return Value::array({Value(), std::string(strerrorname_np(error.value())), error.message()});
}

tl::Settled<std::string> read_on_another_loop(const std::string& path, const tl::WorkerPool& pool) {
  tl::Loop loop;
  tl::Io io(loop, pool);
  return loop.run_until(tl::settled(io.read_file(path)));
}

}  // namespace

void add_files(Host& host) {
  host.define("decode", [](const Arguments& bytes) { return Value(bytes[0].bytes()); });
  // The size of a regular file, -1 if there is nothing, and otherwise `undefined`.
  host.define("fileSize", [](const Arguments& path) {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(path[0].text(), error);
    if (!error) return Value(size);
    return std::filesystem::exists(path[0].text(), error) ? Value() : Value(-1);
  });
  host.define("readNow", [pool = tl::WorkerPool()](const Arguments& path) {
    return to_script(
        std::async(std::launch::async, read_on_another_loop, path[0].text(), pool).get());
  });
  host.define("readLater", [&host](const Arguments& arguments) {
    const auto deliver = [callback = arguments[1]](const tl::Settled<std::string>& read) {
      callback({to_script(read)});
    };
    return host.io.read_file(arguments[0].text(), deliver, {}, Engine::caller()), Value();
  });
}

}  // namespace script
