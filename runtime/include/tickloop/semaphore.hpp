// Limits how many coroutines use a resource at once. Loop thread only, apart from releasing a
// permit.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop {

/// One of a semaphore's permits, or none. It is released when it is destroyed, which may be on any
/// thread, and after the `Semaphore`.
class [[nodiscard]] Permit {
 public:
  Permit() = default;
  Permit(Permit&& other) noexcept = default;
  Permit& operator=(Permit other) noexcept {
    core_.swap(other.core_);
    return *this;
  }
  ~Permit() {
    if (core_) release();
  }

  /// Returns the permit to its semaphore early. Does nothing if this holds no permit.
  void release() noexcept;
  /// Returns true if this holds a permit.
  explicit operator bool() const noexcept { return core_ != nullptr; }

 private:
  friend class detail::SemaphoreCore;
  explicit Permit(std::shared_ptr<detail::SemaphoreCore> core) noexcept : core_(std::move(core)) {}

  std::shared_ptr<detail::SemaphoreCore> core_;
};

/// Grants permits first come, first served. Copies share the same permits.
class Semaphore {
 public:
  /// Starts with `permits` free permits.
  explicit Semaphore(std::size_t permits);
  Semaphore(const Semaphore&) = default;
  Semaphore(Semaphore&&) noexcept = default;
  Semaphore& operator=(Semaphore other) noexcept {
    core_.swap(other.core_);
    return *this;
  }
  ~Semaphore();

  /// Waits for a permit. An acquire that is cancelled, is dropped or loses a choice takes no
  /// permit.
  [[nodiscard]] Promise<Permit> acquire(const std::stop_token& stop = {},
                                        Site site = Site::current()) const;
  /// Returns a permit, or nothing if none is free.
  [[nodiscard]] std::optional<Permit> try_acquire() const;
  /// Returns the number of free permits.
  [[nodiscard]] std::size_t available() const;

 private:
  [[nodiscard]] detail::SemaphoreCore& core() const;

  std::shared_ptr<detail::SemaphoreCore> core_;
};

}  // namespace tickloop
