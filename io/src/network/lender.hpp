// Fulfils promises with values that come back if no user's code sees them. Loop thread only.
#pragma once

#include <cstdint>
#include <utility>

#include "tickloop/promise.hpp"

namespace tickloop::detail {

template <class T>
class Lender {
 protected:
  ~Lender() { forgive_loans(); }

  /// `number` says where the value belongs if it comes back. If this throws, `make` was not called,
  /// or it threw.
  template <class F>
  void lend(StateOf<T>& promise, std::uint64_t number, const F& make) {
    auto loan = std::make_unique<NumberedLoan>(*this, number);
    promise.fulfil(make());
    loans_.push_back(*loan);
    promise.hold(*loan.release());
  }

  void forgive_loans() noexcept {
    while (!loans_.empty()) loans_.pop_front();
  }

  virtual void take_back(T& value, std::uint64_t number) noexcept = 0;

 private:
  class NumberedLoan final : public Link, public Loan, public OnLoopHeap {
   public:
    NumberedLoan(Lender& lender, std::uint64_t number) noexcept
        : lender_(lender), number_(number) {}

   private:
    void end_loan(void* unseen) noexcept override {
      if (linked()) {
        unlink();
        if (unseen != nullptr) lender_.take_back(*static_cast<T*>(unseen), number_);
      }
      delete this;
    }

    Lender& lender_;
    std::uint64_t number_;
  };

  List<NumberedLoan> loans_;
};

}  // namespace tickloop::detail
