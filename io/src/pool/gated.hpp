// Work that starts once nothing holds it back. Loop thread only.
#pragma once

namespace tickloop::detail {

/// Starts with one prerequisite, which its creator removes.
class Gated {
 public:
  void add_prerequisite() noexcept { ++prerequisites_; }
  void remove_prerequisite() noexcept {
    if (--prerequisites_ == 0) on_free_to_start();
  }
  bool is_held_back() const noexcept { return prerequisites_ != 0; }

 protected:
  ~Gated() = default;

 private:
  virtual void on_free_to_start() noexcept = 0;

  int prerequisites_ = 1;
};

}  // namespace tickloop::detail
