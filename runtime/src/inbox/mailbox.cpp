#include "inbox/mailbox.hpp"

#include <algorithm>

namespace tickloop::detail {

class Mailbox::Lease {
 public:
  explicit Lease(Mailbox& mailbox) : mailbox_(mailbox.shared_from_this()) {
    mailbox.sender_count_.fetch_add(1, std::memory_order_relaxed);
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    // Partner: `has_senders`.
    if (mailbox_->sender_count_.fetch_sub(1, std::memory_order_release) == 1)
      mailbox_->parker.unpark();
  }

 private:
  std::shared_ptr<Mailbox> mailbox_;
};

std::shared_ptr<void> Mailbox::add_sender(Site site) {
  auto lease = std::make_shared<Lease>(*this);
  // Those that are gone are swept out whenever the list would have to grow.
  if (senders_.size() == senders_.capacity()) {
    std::erase_if(senders_, [](const auto& sender) { return sender.first.expired(); });
    senders_.reserve(senders_.size() * 2);
  }
  senders_.emplace_back(lease, site);
  return lease;
}

std::vector<Site> Mailbox::sender_sites() const {
  std::vector<Site> sites;
  for (const auto& [lease, site] : senders_) {
    if (!lease.expired()) sites.push_back(site);
  }
  return sites;
}

TimePoint Mailbox::sleep_limit(TimePoint deadline) noexcept {
  using namespace std::chrono_literals;
  if (posts.backlog() + completions.backlog() + signals.backlog() == 0) {
    nap_ = 0us;
    return deadline;
  }
  nap_ = std::clamp<Duration>(2 * nap_, 50us, 50ms);
  return std::min(deadline, std::chrono::steady_clock::now() + nap_);
}

}  // namespace tickloop::detail
