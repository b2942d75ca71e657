// A JavaScript engine, in the few terms that the host needs. Only engine.cpp and value.cpp know
// that it is SpiderMonkey. A process has one, and uses it on one thread.
#pragma once

#include <any>
#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <tickloop/site.hpp>
#include <vector>

namespace script {

namespace tl = tickloop;

struct Root;

/// Keeps a JavaScript value alive. Every one must be gone before the `Engine`.
class Value {
 public:
  /// `undefined`.
  Value() = default;
  explicit Value(std::shared_ptr<Root> root) noexcept : root_(std::move(root)) {}
  Value(double number);
  Value(std::integral auto number) : Value(static_cast<double>(number)) {}
  /// Bytes that are not UTF-8 become U+FFFD.
  Value(const std::string& text);

  static Value boolean(bool truth);
  static Value array(const std::vector<Value>& items);
  /// A `Uint8Array`.
  static Value from_bytes(std::string_view bytes);
  /// An object that keeps `thing` until it is collected. That must hold no `Value`.
  static Value owning(std::any thing);

  // Each of these throws `ScriptError` if the script does.

  [[nodiscard]] double number() const;
  [[nodiscard]] bool truthy() const;
  [[nodiscard]] std::string text() const;
  /// Of a typed array.
  [[nodiscard]] std::string bytes() const;
  [[nodiscard]] Value structured_clone() const;
  /// For a promise: nothing while it is pending, and then whether it is fulfilled, and its result.
  [[nodiscard]] std::vector<Value> promise_outcome() const;
  [[nodiscard]] Value get(const char* name) const;
  void set(const char* name, const Value& value) const;
  /// Gives `undefined` without a call once the engine is halted.
  Value operator()(const std::vector<Value>& arguments = {}) const;

  template <class T>
  [[nodiscard]] T& owned() const {
    return *std::any_cast<std::shared_ptr<T>&>(held());
  }

  /// Null for `undefined`.
  [[nodiscard]] const Root* root() const noexcept { return root_.get(); }

 private:
  [[nodiscard]] std::any& held() const;

  std::shared_ptr<Root> root_;
};

/// What a script threw.
struct ScriptError {
  Value thrown;
  /// In the user's script, or 0.
  std::uint32_t line = 0;
};

class Engine {
 public:
  /// A missing argument is `undefined`. A `std::exception` becomes the script's `Error`.
  using Arguments = std::array<Value, 5>;
  using Native = std::function<Value(const Arguments&)>;

  /// `script` names the user's file. Without `finds_sites`, which is slow, every site is unknown.
  Engine(std::string script, bool finds_sites);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// Gives the value of the last statement.
  static Value evaluate(const std::string& file, std::string_view source);
  static Value function(Native native);
  /// The innermost line of the user's script that is running.
  static tl::Site caller();
  /// Calls `on_line` before each line of the user's script that runs.
  static void trace_lines(std::function<void(std::uint32_t)> on_line);

  /// Ends the running script at once, without its `finally` blocks. No other code runs afterwards.
  static void halt() noexcept;
  static bool halted() noexcept;

  /// Is given each promise job.
  std::function<void(Value job, tl::Site site)> on_job;
  /// A promise, which `id` stands for, was rejected without a handler, or has got one since.
  std::function<void(std::uint64_t id, Value promise, ScriptError reason, bool handled)>
      on_rejection;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace script
