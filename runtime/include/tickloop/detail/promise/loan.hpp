// A value that goes back to where it came from unless a user's code sees it. So an item that loses
// a `race` by a microtask is not lost. Loop thread only.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace tickloop::detail {

class Loan {
 public:
  void add_holder() noexcept { ++holders_; }
  /// `unseen` is the holder's value, or null if a user's code has taken it.
  void drop_holder(void* unseen) noexcept {
    seen_ = seen_ || unseen == nullptr;
    if (--holders_ == 0) end_loan(std::exchange(seen_, false) ? nullptr : unseen);
  }

 protected:
  ~Loan() = default;

  virtual void end_loan(void* unseen) noexcept = 0;

 private:
  std::uint32_t holders_ = 0;
  bool seen_ = false;
};

struct NoLoan {};

/// The part of a value that may be on loan. Promises of other types pay nothing for loans.
template <class T>
std::optional<T>* lent_part(std::optional<T>& value) noexcept {
  return std::addressof(value);
}

inline std::string* lent_part(std::string& value) noexcept { return &value; }

template <class T>
concept Lendable = requires(T& value) { lent_part(value); };

template <class T, class U>
concept LendsTo = requires(T& from, U& to) {
  { lent_part(from) } -> std::same_as<decltype(lent_part(to))>;
};

}  // namespace tickloop::detail
