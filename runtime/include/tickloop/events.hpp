// The DOM's events: targets in a tree, with capture and bubbling. Loop thread only.
#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "tickloop/detail/base/access.hpp"
#include "tickloop/detail/promise/invoke.hpp"
#include "tickloop/site.hpp"

namespace tickloop {

class EventTarget;

enum class EventPhase : std::uint8_t { none, capturing, at_target, bubbling };

struct EventOptions {
  bool bubbles = false;
  bool cancelable = false;
};

/// Copies are the same event, as references to a JavaScript object are.
class Event {
 public:
  /// `detail` is any value for the listeners, as in the DOM's `CustomEvent`.
  explicit Event(std::string type, EventOptions options = {}, std::any detail = {});

  /// These two return the constructor's arguments.
  [[nodiscard]] const std::string& type() const noexcept;
  [[nodiscard]] const std::any& detail() const noexcept;
  /// Returns `none` unless the event is being dispatched.
  [[nodiscard]] EventPhase phase() const noexcept;
  /// Returns the target of the dispatch, or null once that target has been destroyed.
  [[nodiscard]] EventTarget* target() const noexcept;
  /// Returns the target whose listener is running.
  [[nodiscard]] EventTarget* current_target() const noexcept;
  [[nodiscard]] bool default_prevented() const noexcept;

  /// Stops the event from reaching further targets. The current target's listeners of this phase
  /// still run.
  void stop_propagation() const noexcept;
  /// Also skips the current target's remaining listeners.
  void stop_immediate_propagation() const noexcept;
  /// Makes `dispatch_event` return false. Does nothing unless the event is cancelable.
  void prevent_default() const noexcept;

 private:
  friend class detail::Dispatch;
  struct Data;

  std::shared_ptr<Data> data_;
};

struct ListenerOptions {
  bool capture = false;
  bool once = false;
};

enum class ListenerId : std::uint64_t {};

/// A target may be destroyed at any time, even during a dispatch. Its children then have no parent.
class EventTarget {
 public:
  /// Events are captured from `parent`, and bubble up to it.
  explicit EventTarget(EventTarget* parent = nullptr);
  EventTarget(const EventTarget&) = delete;
  EventTarget& operator=(const EventTarget&) = delete;
  ~EventTarget();

  /// Throws `std::invalid_argument` if the target would be its own ancestor.
  void set_parent(EventTarget* parent);
  [[nodiscard]] EventTarget* parent() const noexcept;

  /// `listener` may take the `Event`. The loop reports an exception from it like one from any
  /// callback, and the dispatch continues.
  template <class F>
  ListenerId add_event_listener(std::string type, F&& listener, ListenerOptions options = {},
                                Site site = Site::current()) {
    auto by_reference = [full = detail::with_optional_arguments<Event&>(std::forward<F>(listener))](
                            Event&& event) mutable { return full(event); };
    return add(std::move(type), detail::to_shared_function<Event>(site, std::move(by_reference)),
               options, site);
  }

  /// Returns true if the listener was registered. A listener that is removed during a dispatch does
  /// not run in it.
  bool remove_event_listener(ListenerId id);

  /// Runs the listeners now, with no checkpoint between them. Returns false if one of them
  /// prevented the default.
  bool dispatch_event(const Event& event);

  /// Dispatches in an input task, with a checkpoint after each listener.
  void queue_event(Event event, Site site = Site::current());

 private:
  ListenerId add(std::string type, std::function<void(Event)> listener, ListenerOptions options,
                 Site site);

  std::shared_ptr<detail::EventNode> node_;
};

}  // namespace tickloop
