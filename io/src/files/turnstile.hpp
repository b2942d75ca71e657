// Starts jobs in call order, a limited number at once. Used for the jobs on one path, and for jobs
// that hold descriptors. An entry's "turn" lasts from its admission until it leaves. Loop thread
// only.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>

#include "pool/gated.hpp"
#include "port/port.hpp"

namespace tickloop::detail {

/// What an operation does with a path.
enum class Use : std::uint8_t {
  /// Keeps the file open, and is paced by its caller. Later changes need not wait for it, unless
  /// they overwrite bytes that it has yet to read.
  long_read,
  read,
  change,
  overwrite,
};

/// A change or an overwrite runs alone. Up to `limit_` reads run concurrently.
class Turnstile {
 public:
  class Entry : public Link {
   public:
    explicit Entry(Use use) noexcept : use_(use) {}
    ~Entry() { leave(); }

    /// Holds `job` back until this entry is admitted.
    void enter(std::shared_ptr<Turnstile> turnstile, Gated& job) noexcept;
    void leave() noexcept;
    /// Whether this is a change or an overwrite, and no other entry has entered since.
    bool is_last() const noexcept {
      return turnstile_ && use_ >= Use::change && number_ == turnstile_->entries_;
    }
    /// Whether this entry has been admitted, and another entry is waiting.
    bool holds_up_another() const noexcept {
      return turnstile_ && !linked() && !turnstile_->waiting_.empty();
    }
    /// Downgrades an admitted exclusive entry to a read, so that only later writers wait for it.
    void let_readers_pass() noexcept;
    /// Transfers an admitted entry's turn to the returned entry, which may outlive this one.
    std::shared_ptr<Entry> hand_on();

   private:
    friend class PathOrders;
    friend class Turnstile;

    Gated* job_ = nullptr;
    Use use_;
    std::size_t number_ = 0;
    std::shared_ptr<Turnstile> turnstile_;
    /// Valid while the entry is in `PathOrders::unlisted_`.
    const std::string* path_ = nullptr;
  };

  virtual ~Turnstile() = default;

  /// Whether a change is in progress or waiting.
  bool is_changing() const noexcept { return is_taken_whole_ || !waiting_.empty(); }
  /// Increases whenever a change enters.
  std::size_t last_change() const noexcept { return last_change_; }

 protected:
  void admit() noexcept;
  virtual void on_nobody_waiting() noexcept {}

  List<Entry> waiting_;
  std::size_t limit_ = ~std::size_t{0};
  std::size_t inside_ = 0;

 private:
  friend class PathOrders;

  std::size_t entries_ = 0;
  std::size_t last_change_ = 0;
  std::size_t long_reads_ = 0;
  bool is_taken_whole_ = false;
};

/// The turnstile entry of a read that takes several jobs. A teardown releases the entry, since the
/// read would never continue.
class ReadTurn final : public Gated, LoopResource {
 public:
  /// `on_free` is called on admission, unless the entry is admitted at once.
  ReadTurn(std::shared_ptr<Turnstile> order, Use use, std::function<void()> on_free = nullptr)
      : place(use) {
    attach(Site(), false);
    place.enter(std::move(order), *this);
    remove_prerequisite();
    on_free_ = std::move(on_free);
  }

  Turnstile::Entry place;

 private:
  std::string describe() const override { return "a read"; }
  void on_free_to_start() noexcept override {
    if (on_free_) on_free_();
  }
  void finish_writes(Teardown& teardown) noexcept override {
    if (teardown.of == Teardown::Of::io && !place.holds_up_another()) return;
    on_loop_destroyed();
    teardown.go_on();
  }
  void on_loop_destroyed() noexcept override {
    place.leave();
    detach();
  }

  std::function<void()> on_free_;
};

/// A turnstile for each path that has a pending job. Paths are compared by their absolute, normal
/// form, without following links.
class PathOrders {
 public:
  ~PathOrders() {
    while (!unlisted_.empty()) unlisted_.pop_front();
  }

  std::shared_ptr<Turnstile> of(const std::string& path);
  /// Holds `job` back until `place` is admitted. `path` must stay valid until `place` has left.
  void enter(Turnstile::Entry& place, Gated& job, const std::string& path);

 private:
  std::shared_ptr<Turnstile> find_or_add(const std::string& path);

  /// Reads of paths that had no turnstile. They are entered in one only when `of` is next called.
  List<Turnstile::Entry> unlisted_;
  std::unordered_map<std::string, std::weak_ptr<Turnstile>> orders_;
  std::size_t size_after_sweep_ = 0;
};

}  // namespace tickloop::detail
