// A simulated host's program, and its crashes.

#include "simulated/connection.hpp"

namespace tickloop::detail {
namespace {

std::vector<std::shared_ptr<Connection>> connections_of(const SimulatedHost& host) {
  std::vector<std::shared_ptr<Connection>> own;
  host.connections.for_each(
      [&](const ConnectionEnd& end) { own.push_back(end.connection->shared_from_this()); });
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

void SimulatedHost::set_program(std::function<void()> program) {
  network.check_usable();
  if (program_) misuse("this Host has been started already; use restart()");
  program_ = std::move(program);
  up_ = true;
  run_program();
}

void SimulatedHost::run_program() {
  if (!program_) return;
  program_run_ = std::make_shared<ProgramRun>(name_, [this] {
    return job_time_ ? std::optional(job_time_->sample(network.random)) : std::nullopt;
  });
  const EnteredOwner entered(*program_run_);
  program_();
}

// The program is muted before its sockets and files are closed, and destroyed only after that, so
// that nothing its destructors send or write has an effect.
void SimulatedHost::end_program(const char* cause,
                                const std::function<void()>& cut_power) noexcept {
  const std::shared_ptr<ProgramRun> ended = std::move(program_run_);
  if (ended) ended->doom({cause});
  const bool was_stopping = std::exchange(current_context->owners->is_stopping, true);
  cut_power();
  current_context->owners->is_stopping = was_stopping;
  if (!ended) return;
  ended->destroy({cause});
  if (handlers_run == ended && !ended->is_entered()) handler = nullptr;
}

void SimulatedHost::crash() {
  if (!network.running() || !up_) return;
  network.check_usable();
  record("crash");
  up_ = false;
  ++run;
  crash_times.push_back(loop_time());
  end_program("a crash of its host", [this] {
    const auto own = connections_of(*this);
    for (const auto& each : own) each->lose_ends_on(*this);
    for (const auto& each : own) each->tell_of_crash(*this);
    while (!acceptors.empty()) acceptors.begin()->second->listener->on_crash();
    while (!datagram_sockets.empty()) datagram_sockets.begin()->second->listener->on_crash();
    disk.crash();
  });
}

void SimulatedHost::restart() {
  if (!network.running() || is_muted()) return;
  const bool by_itself = program_run_ && program_run_->is_entered();
  crash();
  const auto bring_up = [this, keep = network.shared_from_this()] {
    if (!network.running() || std::exchange(up_, true)) return;
    record("restart");
    const EnteredOwner unowned(loop_owner());
    run_program();
  };
  // The old run must be destroyed before the new one starts.
  by_itself ? enqueue(Source::io, TaskInit(bring_up), Site()) : bring_up();
}

void SimulatedHost::pause() {
  if (!program_run_) return;
  record("pause");
  program_run_->pause();
}

void SimulatedHost::resume() {
  if (!program_run_) return;
  record("resume");
  program_run_->resume();
}

void SimulatedHost::stop_program() noexcept {
  if (current_context == nullptr) return;
  end_program("the end of its SimulatedNetwork", [this, had_program = program_run_ != nullptr] {
    if (had_program)
      for (const auto& each : connections_of(*this)) each->tell_of_crash(*this);
    disk.cancel_all();
  });
  program_ = nullptr;
}

}  // namespace tickloop::detail
