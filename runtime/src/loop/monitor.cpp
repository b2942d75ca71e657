#include "tickloop/monitor.hpp"

#include <fcntl.h>

#include <stdexcept>

#include "base/process.hpp"
#include "loop/loop_parts.hpp"
#include "monitor/probe.hpp"
#include "tickloop/loop.hpp"

namespace tickloop {

namespace {

/// Resolves symbolic links, since publishing replaces the file by name.
std::filesystem::path checked_publication(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path whole = weakly_canonical(absolute(path), error);
  const auto refuse = [&](int code) {
    throw detail::os_error(code, "publish \"" + path.native() + '"');
  };
  if (error) refuse(error.value());
  if (is_directory(whole)) refuse(EISDIR);
  if (exists(whole) && !is_regular_file(whole)) refuse(EINVAL);
  if (!detail::may_access(whole.parent_path().c_str(), W_OK | X_OK)) refuse(errno);
  return whole;
}

}  // namespace

Monitor::Monitor(Loop& loop, MonitorOptions options) {
  constexpr std::size_t most_events = std::size_t{1} << 24;
  detail::LoopParts& parts = detail::parts_of(loop);
  if (parts.core.agenda.observer != nullptr) detail::misuse("this Loop already has a Monitor");
  if (options.threshold <= Duration::zero())
    throw std::invalid_argument("tickloop: a monitor's threshold must be positive");
  if (options.trace_events > most_events)
    throw std::invalid_argument("tickloop: trace_events must be at most 16,777,216");
  if (!options.publish.empty()) options.publish = checked_publication(options.publish);
  probe_ = std::make_shared<detail::Probe>(parts.core, parts.sources.timers, parts.sources.frames,
                                           std::move(options));
}

Monitor::~Monitor() {
  if (probe_->out_of_reach("a Monitor")) {
    detail::leak(probe_);
  } else {
    probe_->close();
  }
}

Snapshot Monitor::snapshot() const { return probe_->snapshot(); }

void Monitor::write_trace(std::ostream& out) const { probe_->stats().write_trace(out); }

void Monitor::write_trace(const std::filesystem::path& path) const {
  probe_->stats().write_trace(path);
}

void label(std::string_view text) {
  if (detail::current_context != nullptr) detail::Frame::label_running(text);
  if (detail::Probe* probe = detail::Probe::current()) probe->set_label(text);
}

}  // namespace tickloop
