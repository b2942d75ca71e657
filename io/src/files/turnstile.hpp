// Lets jobs start in the order of the calls, a limited number at once: those on one path, and those
// that hold descriptors. Loop thread only.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>

#include "pool/gated.hpp"
#include "tickloop/detail/base/list.hpp"

namespace tickloop::detail {

/// An exclusive job runs alone. Up to `limit` of the others run side by side.
class Turnstile {
 public:
  class Place : public Link {
   public:
    explicit Place(bool exclusive) noexcept : exclusive_(exclusive) {}
    ~Place() { leave(); }

    /// Holds `job` back until it is its turn.
    void enter(std::shared_ptr<Turnstile> turnstile, Gated& job) noexcept;
    void leave() noexcept;
    /// Whether it has entered, and nothing has since.
    bool is_last() const noexcept {
      return turnstile_ && exclusive_ && number_ == turnstile_->entries_;
    }
    /// For an exclusive one that has had its turn. From now on only later writers wait for it.
    void let_readers_pass() noexcept;
    /// For one that has had its turn: the result keeps the place, though this leaves.
    std::shared_ptr<Place> hand_on();

   private:
    friend class Turnstile;

    Gated* job_ = nullptr;
    bool exclusive_;
    std::size_t number_ = 0;
    std::shared_ptr<Turnstile> turnstile_;
  };

  virtual ~Turnstile() = default;

 protected:
  void admit() noexcept;
  virtual void on_nobody_waiting() noexcept {}

  List<Place> waiting_;
  std::size_t limit_ = ~std::size_t{0};
  std::size_t inside_ = 0;

 private:
  std::size_t entries_ = 0;
  bool is_taken_whole_ = false;
};

/// The order of each path that has a job out. Paths are compared by their absolute, normal form,
/// without following links.
class PathOrders {
 public:
  std::shared_ptr<Turnstile> of(const std::filesystem::path& path);

 private:
  std::unordered_map<std::string, std::weak_ptr<Turnstile>> orders_;
  std::size_t size_after_sweep_ = 0;
};

}  // namespace tickloop::detail
