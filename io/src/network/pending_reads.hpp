// The reads of a stream, or the accepts of a listener, in the order that they are served. Loop
// thread only.
//
// One that is cancelled, or whose promise nobody can see any more, leaves in constant time and
// takes nothing.
#pragma once

#include <cstddef>
#include <string>

#include "port/port.hpp"

namespace tickloop::detail {

/// What the reads wait on.
class ReadOwner {
 public:
  /// As "read from host:80".
  virtual std::string describe_reading() const = 0;
  /// A read has left without being served.
  virtual void on_read_withdrawn() noexcept {}

 protected:
  ~ReadOwner() = default;
};

template <class T>
class PendingReads {
 public:
  class Read;

  explicit PendingReads(ReadOwner& source) noexcept : source_(source) {}
  ~PendingReads() { cancel_all(); }

  /// `stop` has not been requested.
  Promise<T> add(std::size_t most, const std::stop_token& stop, Site site) {
    auto* read = new Read(source_, most, stop, site);
    queue_.push_back(read->place_);
    return Access::make<Promise<T>>(read);
  }

  /// The first that still wants something, or null.
  Read* next() noexcept {
    while (!queue_.empty()) {
      Read& read = *queue_.front().read;
      if (read.stop_requested()) {
        read.cancel();
      } else if (read.has_consumer()) {
        return &read;
      } else {
        read.withdraw_unwanted();
      }
    }
    return nullptr;
  }

  bool empty() const noexcept { return queue_.empty(); }

  void cancel_all() noexcept {
    while (!queue_.empty()) queue_.front().read->fail(queue_.front().read->cancellation());
  }

 private:
  struct Place : Link {
    Read* read;
  };

  ReadOwner& source_;
  List<Place> queue_;
};

/// The state of the promise itself, so that a wait is one allocation.
template <class T>
class PendingReads<T>::Read final : public StateOf<T>, CancellableWait {
 public:
  Read(ReadOwner& source, std::size_t limit, const std::stop_token& stop, Site site) noexcept
      : most(limit), source_(source) {
    place_.read = this;
    this->add_producer();
    this->watch_handles(true);
    join_current_owner(false);
    listen(stop, site);
  }

  // Each of these ends it.

  template <class... Args>
  void give(Args&&... args) noexcept {
    leave();
    this->fulfil(std::forward<Args>(args)...);
    this->drop_producer();
  }

  void fail(std::exception_ptr reason) noexcept {
    leave();
    this->reject(std::move(reason));
    this->drop_producer();
  }

  /// How many bytes a read wants.
  const std::size_t most;

 private:
  friend class PendingReads;

  std::exception_ptr cancellation() const noexcept {
    return cancellation_of([this] { return source_.describe_reading(); });
  }

  void leave() noexcept {
    place_.unlink();
    stop_listening();
    this->watch_handles(false);
  }

  void cancel() noexcept override {
    ReadOwner& source = source_;
    fail(cancellation());
    source.on_read_withdrawn();
  }

  void withdraw_unwanted() noexcept {
    const DestroyingWork unwanted;
    cancel();
  }

  void on_last_handle_gone() noexcept override {
    if (this->is_on_its_thread()) withdraw_unwanted();
  }

  ReadOwner& source_;
  Place place_;
};

}  // namespace tickloop::detail
