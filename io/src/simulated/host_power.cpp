// A simulated host's program, and its crashes.

#include "simulated/connection.hpp"
#include "simulated/datagrams.hpp"

namespace tickloop::detail {
namespace {

std::vector<std::shared_ptr<Connection>> connections_of(const SimulatedHost& host) {
  std::vector<std::shared_ptr<Connection>> own;
  host.network.connections.for_each([&](Connection& each) {
    if (each.touches(host)) own.push_back(each.shared_from_this());
  });
  return own;
}

}  // namespace

void SimulatedHost::check_is_up(const std::string& what) const {
  if (is_unusable()) throw os_error(EHOSTDOWN, what);
}

void SimulatedHost::record(const char* event) const noexcept {
  replay().digest.add(number);
  replay().digest.add(event);
  replay().record(name_, [event] { return event; });
}

void SimulatedHost::set_job_time(const Latency& time) {
  job_time_ = time;
  apply_job_time();
}

void SimulatedHost::apply_job_time() {
  if (realm_ && job_time_)
    realm_->job_time = [time = *job_time_, &random = network.random] {
      return time.sample(random);
    };
}

void SimulatedHost::set_program(std::function<void()> program) {
  network.check_usable();
  if (program_) misuse("this Host has been started already; use restart()");
  program_ = std::move(program);
  up_ = true;
  run_program();
}

void SimulatedHost::run_program() {
  if (!program_) return;
  realm_ = Realm::make(name_);
  apply_job_time();
  const EnteredOwner entered(&realm_->root());
  program_();
}

void SimulatedHost::crash() {
  if (!network.running() || !up_) return;
  network.check_usable();
  record("crash");
  up_ = false;
  ++run;
  crash_times.push_back(loop_time());
  const std::shared_ptr<Realm> realm = std::move(realm_);
  if (realm) realm->mute();
  {
    const DestroyingWork unheard;
    const auto own = connections_of(*this);
    for (const auto& each : own) each->lose_ends_on(*this);
    for (const auto& each : own) each->tell_of_crash(*this);
    while (!acceptors.empty()) acceptors.begin()->second->owner->on_crash();
    while (!datagram_sockets.empty()) datagram_sockets.begin()->second->owner->on_crash();
    disk.crash();
  }
  if (realm) realm->destroy_work();
  if (realm && handlers_realm == realm && !realm->is_running()) handler = nullptr;
}

void SimulatedHost::restart() {
  if (!network.running() || is_muted()) return;
  const bool by_itself = realm_ && realm_->is_running();
  crash();
  const auto bring_up = [this, keep = network.shared_from_this()] {
    if (!network.running() || std::exchange(up_, true)) return;
    record("restart");
    const EnteredOwner nobody(nullptr);
    run_program();
  };
  // The old run must be gone before the new one starts.
  by_itself ? enqueue(Source::io, TaskInit(bring_up), Site()) : bring_up();
}

void SimulatedHost::pause() {
  if (!realm_) return;
  record("pause");
  realm_->pause();
}

void SimulatedHost::resume() {
  if (!realm_) return;
  record("resume");
  realm_->resume();
}

void SimulatedHost::stop_program() noexcept {
  if (current_context == nullptr) return;
  const DestroyingWork unheard;
  const std::shared_ptr<Realm> realm = std::move(realm_);
  if (realm) {
    realm->mute();
    for (const auto& each : connections_of(*this)) each->tell_of_crash(*this);
  }
  disk.cancel_all();
  if (realm) realm->destroy_work();
  program_ = nullptr;
}

}  // namespace tickloop::detail
