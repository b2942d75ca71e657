// The reads of a stream, or the accepts of a listener, in the order that they are served. Loop
// thread only.
//
// One that is cancelled, or whose promise nobody can see any more, leaves in constant time and
// takes nothing.
#pragma once

#include <cstddef>
#include <string>

#include "tickloop/detail/cancellation.hpp"

namespace tickloop::detail {

/// What the takers wait on.
class Giver {
 public:
  /// As "read from host:80".
  [[nodiscard]] virtual std::string describe_taking() const = 0;
  /// A taker has left without being served.
  virtual void on_taker_gone() noexcept {}

 protected:
  ~Giver() = default;
};

template <class T>
class Takers {
 public:
  class Taker;

  explicit Takers(Giver& giver) noexcept : giver_(giver) {}
  ~Takers() { cancel_all(); }

  /// `stop` has not been requested.
  Promise<T> add(std::size_t most, const std::stop_token& stop, Site site) {
    auto* taker = new Taker(giver_, most, stop, site);
    queue_.push_back(taker->place_);
    return Access::make<Promise<T>>(taker);
  }

  /// The first that still wants something, or null.
  Taker* next() noexcept {
    while (!queue_.empty()) {
      Taker& taker = *queue_.front().taker;
      if (taker.stop_requested()) {
        taker.cancel();
      } else if (taker.seen()) {
        return &taker;
      } else {
        taker.withdraw_unseen();
      }
    }
    return nullptr;
  }

  [[nodiscard]] bool empty() const noexcept { return queue_.empty(); }

  void cancel_all() noexcept {
    while (!queue_.empty()) queue_.front().taker->fail(queue_.front().taker->cancellation());
  }

 private:
  struct Place : Link {
    Taker* taker;
  };

  Giver& giver_;
  List<Place> queue_;
};

/// The state of the promise itself, so that a wait is one allocation.
template <class T>
class Takers<T>::Taker final : public StateOf<T>, CancellableWait {
 public:
  Taker(Giver& giver, std::size_t limit, const std::stop_token& stop, Site site) noexcept
      : most(limit), giver_(giver) {
    place_.taker = this;
    this->add_producer();
    this->mind_handles(true);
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
  friend class Takers;

  [[nodiscard]] std::exception_ptr cancellation() const noexcept {
    return cancellation_of([this] { return giver_.describe_taking(); });
  }

  void leave() noexcept {
    place_.unlink();
    stop_listening();
    this->mind_handles(false);
  }

  void cancel() noexcept override {
    Giver& giver = giver_;
    fail(cancellation());
    giver.on_taker_gone();
  }

  void withdraw_unseen() noexcept {
    const DestroyingWork unwanted;
    cancel();
  }

  void on_last_handle_gone() noexcept override {
    if (this->is_on_its_thread()) withdraw_unseen();
  }

  Giver& giver_;
  Place place_;
};

}  // namespace tickloop::detail
