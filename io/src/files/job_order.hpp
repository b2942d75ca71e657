// Makes the jobs on one path, or on one `File`, take effect in the order of the calls. Loop thread
// only.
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

/// Jobs that only read run side by side. An exclusive one runs alone.
class JobOrder {
 public:
  class Place : public Link {
   public:
    Place(Gated& job, bool exclusive) noexcept : job_(job), exclusive_(exclusive) {}
    ~Place() { leave(); }

    /// Holds the job back until it is its turn.
    void enter(std::shared_ptr<JobOrder> order) noexcept;
    void leave() noexcept;
    /// Whether it has entered, and nothing has since.
    bool is_last() const noexcept { return order_ && number_ == order_->entries_; }
    /// For a writer whose job ends while the loop goes on writing to a pipe. Until the result is
    /// destroyed, later writers wait. Readers pass, since one of them may be the other end.
    std::shared_ptr<void> keep_writers_waiting();

   private:
    friend class JobOrder;

    Gated& job_;
    bool exclusive_;
    std::size_t number_ = 0;
    std::shared_ptr<JobOrder> order_;
  };

 private:
  void admit() noexcept;

  List<Place> waiting_;
  std::size_t entries_ = 0;
  std::size_t readers_ = 0;
  bool writing_ = false;
  bool readers_may_pass_ = false;
};

/// The order of each path that has a job out. Paths are compared by their absolute, normal form,
/// without following links.
class PathOrders {
 public:
  std::shared_ptr<JobOrder> of(const std::filesystem::path& path);

 private:
  std::unordered_map<std::string, std::weak_ptr<JobOrder>> orders_;
  std::size_t size_after_sweep_ = 0;
};

}  // namespace tickloop::detail
