#include "tickloop/scope.hpp"

#include <functional>
#include <system_error>
#include <vector>

namespace tickloop {
namespace {

bool is_cancellation(const std::exception_ptr& reason) noexcept {
  try {
    std::rethrow_exception(reason);
  } catch (const std::system_error& error) {
    return error.code() == std::errc::operation_canceled;
  } catch (...) {
    return false;
  }
}

}  // namespace

struct Scope::Shared {
  explicit Shared(const std::stop_token& parent)
      : link(parent, [stop = source] { stop.request_stop(); }) {}

  std::stop_source source;
  std::stop_callback<std::function<void()>> link;
  std::size_t unsettled = 0;
  std::vector<Resolver<void>> joiners;
};

class Scope::Member final : public detail::Job, public detail::OnLoopHeap {
 public:
  Member(std::shared_ptr<Shared> scope, detail::State& work, Site origin)
      : Job(origin), scope_(std::move(scope)), work_(&work) {
    ++scope_->unsettled;
  }

  void run() override {
    // This runs in the checkpoint of the rejection, so before that could be reported.
    if (work_->rejected() && !work_->handled() && scope_->source.stop_requested() &&
        is_cancellation(work_->reason())) {
      work_->attach(*this);
    } else {
      drop();
    }
  }

  void drop() noexcept override {
    if (--scope_->unsettled == 0) {
      for (const Resolver<void>& joiner : std::exchange(scope_->joiners, {})) joiner.resolve();
    }
    delete this;
  }

  [[nodiscard]] const char* describe() const noexcept override { return nullptr; }

 private:
  std::shared_ptr<Shared> scope_;
  detail::Handle<detail::State> work_;
};

Scope::Scope(const std::stop_token& parent) : shared_(std::make_shared<Shared>(parent)) {}

Scope::~Scope() { cancel(); }

std::stop_token Scope::token() const noexcept { return shared_->source.get_token(); }

void Scope::cancel() { shared_->source.request_stop(); }

void Scope::track(detail::State& work, Site site) {
  work.observe(*new Member(shared_, work, site));
}

Promise<void> Scope::join() {
  if (shared_->unsettled == 0) return Promise<void>::resolve();
  Deferred<void> joined = with_resolvers();
  shared_->joiners.push_back(std::move(joined.resolver));
  return std::move(joined.promise);
}

Promise<void> Scope::close() {
  cancel();
  return join();
}

}  // namespace tickloop
