// An owner whose work, once told to stop, has a second to end by itself. Loop thread only.
#pragma once

#include <memory>

#include "promise/owner.hpp"
#include "tickloop/callback_id.hpp"

namespace tickloop::detail {

class GracefulOwner final : public Owner {
 public:
  using Owner::Owner;

  struct End {
    void operator()(Owner* owner) const noexcept { owner->end(); }
  };
  using Pointer = std::unique_ptr<GracefulOwner, End>;

  /// For work that has been told to stop: queues `done` once it has ended. What is left after the
  /// second is destroyed. `done` is dropped if this owner ends first, and may be unlinked.
  void wait_for_end(Microtask& done, Site site) noexcept;

 private:
  /// Sees whether the work has ended.
  class Check final : public Microtask {
   public:
    explicit Check(GracefulOwner& owner) noexcept : Microtask(Site()), owner_(owner) {}
    void run() override { owner_.finish_if_ended(); }
    void drop() noexcept override {}
    [[nodiscard]] const char* describe() const noexcept override { return nullptr; }

   private:
    GracefulOwner& owner_;
  };

  void on_less_work() noexcept override;
  void on_end() noexcept override;
  [[nodiscard]] bool can_finish() const noexcept {
    return !has_work() || (grace_is_over_ && !has_borrowers());
  }
  void start_grace(Site site) noexcept;
  void end_grace(Site site) noexcept;
  void finish_if_ended() noexcept;
  void stop_waiting() noexcept;

  List<Microtask> when_ended_;
  Check check_{*this};
  TimerId grace_timer_;
  bool grace_is_over_ = false;
};

}  // namespace tickloop::detail
