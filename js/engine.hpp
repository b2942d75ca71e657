// A JavaScript engine, in the few terms that the host needs. Only the files that include
// spidermonkey.hpp know that it is SpiderMonkey. A process has one, and uses it on one thread.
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
#include <utility>
#include <vector>

namespace script {

namespace tl = tickloop;

/// Keeps a JavaScript value alive. Every one must be gone before the `Engine`.
class Value {
 public:
  /// `undefined`.
  Value() = default;
  Value(const Value& other) noexcept;
  Value(Value&& other) noexcept : slot_(std::exchange(other.slot_, 0)) {}
  Value& operator=(Value other) noexcept {
    std::swap(slot_, other.slot_);
    return *this;
  }
  ~Value() {
    if (slot_ != 0) release();
  }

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
  /// Takes up to four arguments. Returns `undefined` without a call once the engine is halted.
  Value operator()(std::initializer_list<Value> arguments = {}) const;

  template <class T>
  [[nodiscard]] T& owned() const {
    return *std::any_cast<std::shared_ptr<T>&>(held());
  }

  [[nodiscard]] bool is_undefined() const noexcept { return slot_ == 0; }

 private:
  friend class Slots;

  [[nodiscard]] std::any& held() const;
  void release() noexcept;

  std::uint32_t slot_ = 0;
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

  /// A promise job, which runs in the scheduling context in which its handler was attached.
  struct Job {
    void operator()() const;

    Value function;
    Value context;
  };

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
  /// Where an `Error` was made in the user's script, or 0.
  static std::uint32_t line_of(const Value& thrown);
  /// Calls `on_line` before each line of the user's script that runs, and tells it whether an
  /// `await` on that line is resuming.
  static void trace_lines(std::function<void(std::uint32_t, bool)> on_line);

  // A context follows awaits and promise handlers. Each costs about as much as an empty page.

  static Value make_context(const Value& state);
  /// Returns the one before. `undefined` is no context.
  static Value enter_context(Value context) noexcept;
  static Value state_of_context();

  // ES modules, in modules.cpp.

  /// `name` comes back to the hooks below.
  static Value compile_module(const std::string& file, std::string_view source, const Value& name);
  /// Links it, and returns the promise of its evaluation.
  static Value evaluate_module(const Value& module);
  static Value namespace_of(const Value& module);
  /// Each is a function of the script's. `on_resolve(specifier, name)` returns a module,
  /// `on_import(specifier, name)` a promise of a namespace, and `on_meta(meta, name)` nothing.
  static void set_module_hooks(Value on_resolve, Value on_import, Value on_meta);

  /// Ends the running script at once, without its `finally` blocks. No other code runs afterwards.
  static void halt() noexcept;
  static bool halted() noexcept;

  /// Is given each promise job.
  std::function<void(Job job, tl::Site site)> on_job;
  /// A promise, which `id` stands for, was rejected without a handler, or has got one since.
  std::function<void(std::uint64_t id, Value promise, ScriptError reason, bool handled)>
      on_rejection;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace script
