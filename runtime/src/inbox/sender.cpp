#include "tickloop/sender.hpp"

#include "inbox/inbox.hpp"
#include "promise/realm.hpp"

namespace tickloop {
namespace detail {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool on_pool_thread = false;

/// A post of a simulated host's job. It joins the host when it has reached the loop.
class JobsPost {
 public:
  JobsPost(Realm& realm, TaskInit task, Site site)
      : realm_(realm.shared_from_this()), init_(task), site_(site) {}
  /// The inbox moves it only to accept it, and until then the user's task stays untouched.
  // NOLINTNEXTLINE(performance-noexcept-move-constructor,bugprone-exception-escape)
  JobsPost(JobsPost&& other)
      : realm_(std::move(other.realm_)), init_(other.init_), site_(other.site_), task_(new Task) {
    init_.fill(*task_, site_);
  }

  void operator()() {
    const auto run = [](TaskPointer& task) { std::unique_ptr<Task>(task.release())->run(); };
    realm_->adopt(TaskInit([run, task = std::move(task_)]() mutable { run(task); }), site_,
                  false)();
  }

 private:
  struct Destroy {
    void operator()(Task* task) const noexcept { std::unique_ptr<Task>(task)->destroy(); }
  };
  using TaskPointer = std::unique_ptr<Task, Destroy>;

  std::shared_ptr<Realm> realm_;
  TaskInit init_;
  Site site_;
  TaskPointer task_;
};

/// A post to another loop has left the simulation.
[[gnu::noinline]] PostResult post_from_host(Realm& realm, Inbox& inbox, TaskInit task, Site site,
                                            Admission admission) {
  if (&inbox != realm.posts || inbox.closed()) return inbox.post(task, site, admission);
  if (current_context == nullptr)
    return inbox.post(TaskInit(JobsPost(realm, task, site)), site, admission);
  return inbox.post(TaskInit(realm.adopt(task, site, false)), site, admission);
}

}  // namespace

[[gnu::tls_model("initial-exec")]] constinit thread_local Realm* jobs_realm = nullptr;

PoolThread::PoolThread() noexcept : was_(std::exchange(on_pool_thread, true)) {}
PoolThread::~PoolThread() { on_pool_thread = was_; }

bool thread_may_wait() noexcept { return current_context == nullptr && !on_pool_thread; }

}  // namespace detail

PostResult Sender::send(detail::TaskInit task, Site site, bool may_wait) const {
  if (!inbox_) return PostResult::closed;
  const auto admission =
      may_wait ? detail::Admission::wait_if_full : detail::Admission::refuse_if_full;
  if (detail::Realm* realm = detail::current_context != nullptr ? detail::current_realm()
                                                                : detail::jobs_realm) [[unlikely]]
    return detail::post_from_host(*realm, *inbox_, task, site, admission);
  return inbox_->post(task, site, admission);
}

void Sender::reserve(std::size_t tasks) const {
  if (inbox_) inbox_->reserve(tasks);
}

}  // namespace tickloop
