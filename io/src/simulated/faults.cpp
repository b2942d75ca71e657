#include "tickloop/faults.hpp"

#include <algorithm>
#include <stdexcept>

#include "simulated/network_model.hpp"
#include "tickloop/sleep.hpp"

namespace tickloop {
namespace detail {
namespace {

struct Fault {
  enum class Kind : std::uint8_t {
    crash,
    pause,
    full_disk,
    slow_disk,
    failing_disk,
    partition,
    one_way_partition,
    slow_link
  };

  Kind kind;
  TimePoint start;
  TimePoint end;
  SimulatedHost* host;
  /// The other end, for a fault of a link.
  SimulatedHost* peer = nullptr;

  bool stops_host() const noexcept { return kind <= Kind::pause; }
  bool overlaps(const Fault& other) const noexcept {
    return start <= other.end && other.start <= end;
  }
  /// Two faults conflict if ending one would undo the other.
  bool conflicts_with(const Fault& other) const noexcept {
    return overlaps(other) && stops_host() == other.stops_host() &&
           ((host == other.host && peer == other.peer) ||
            (host == other.peer && peer == other.host));
  }
};

std::string to_text(const Fault& fault) {
  const auto milliseconds = [](TimePoint time) {
    return std::to_string(time.time_since_epoch() / 1ms);
  };
  constexpr std::array verbs{" is down after a crash", " is paused",          " has a full disk",
                             " has a slow disk",       " has a failing disk", " is cut off from ",
                             " cannot reach ",         " has a slow link to "};
  return "from " + milliseconds(fault.start) + " to " + milliseconds(fault.end) + " ms, " +
         fault.host->name() + verbs.at(static_cast<std::size_t>(fault.kind)) +
         (fault.peer != nullptr ? fault.peer->name() : "");
}

std::vector<Fault> draw_faults(NetworkModel& network, const FaultOptions& options) {
  using enum Fault::Kind;
  const std::vector<SimulatedHost*> all = network.hosts();
  std::vector<SimulatedHost*> victims;
  for (const std::string& name : options.hosts) victims.push_back(&network.host(name));
  if (victims.empty())
    std::ranges::copy_if(all, std::back_inserter(victims), &SimulatedHost::has_program);

  Random random(replay().scheduler_random.next());
  const auto up_to = [&](Duration most) {
    return Duration(random.below(static_cast<std::uint64_t>(most.count())));
  };
  std::vector<Fault> faults;
  const auto draw = [&](std::size_t most, Fault::Kind first, std::uint64_t kinds) {
    const bool is_of_a_link = first >= partition;
    const std::vector<SimulatedHost*>& hosts = is_of_a_link ? all : victims;
    if (hosts.size() < (is_of_a_link ? 2U : 1U)) return;
    for (std::uint64_t left = random.below(std::min<std::uint64_t>(most, 10'000) + 1); left > 0;
         --left) {
      const Duration length = up_to(std::min(options.longest, options.length));
      const TimePoint start = later(loop_time(), up_to(options.length - length));
      const std::size_t index = random.below(hosts.size());
      Fault fault{static_cast<Fault::Kind>(static_cast<std::uint64_t>(first) + random.below(kinds)),
                  start, later(start, length), hosts[index]};
      if (is_of_a_link)
        fault.peer = hosts[(index + 1 + random.below(hosts.size() - 1)) % hosts.size()];
      const auto down = std::ranges::count_if(
          faults, [&](const Fault& other) { return other.stops_host() && other.overlaps(fault); });
      const bool too_many_down =
          fault.stops_host() && std::cmp_greater_equal(down, options.most_down);
      if (!too_many_down && std::ranges::none_of(faults, [&](const Fault& other) {
            return other.conflicts_with(fault);
          }))
        faults.push_back(fault);
    }
  };
  draw(options.crashes, crash, 1);
  draw(options.pauses, pause, 1);
  draw(options.disk_faults, full_disk, 3);
  draw(options.partitions, partition, 2);
  draw(options.slow_links, slow_link, 1);
  std::ranges::sort(faults, {}, [](const Fault& fault) {
    return std::tuple(fault.start, fault.kind, fault.end);
  });
  return faults;
}

// `harm_link` and `harm_host` each return a function that undoes the fault.

std::function<void()> harm_link(NetworkModel& network, const Fault& fault) {
  NetworkModel::Path* there = &network.path(*fault.host, *fault.peer);
  NetworkModel::Path* back = &network.path(*fault.peer, *fault.host);
  if (fault.kind != Fault::Kind::slow_link) {
    if (fault.kind == Fault::Kind::one_way_partition) back = there;
    const auto heal = [=, was = std::pair(there->partitioned, back->partitioned)] {
      std::tie(there->partitioned, back->partitioned) = was;
    };
    there->partitioned = back->partitioned = true;
    return heal;
  }
  const auto restore = [=, was = std::pair(there->options, back->options)] {
    std::tie(there->options, back->options) = was;
  };
  for (NetworkModel::Path* path : {there, back}) {
    path->options.latency = Latency::uniform(50ms, 500ms);
    path->options.loss = std::max(path->options.loss, 0.1);
  }
  return restore;
}

std::function<void()> harm_host(const Fault& fault) {
  SimulatedHost* host = fault.host;
  if (fault.kind == Fault::Kind::crash) {
    host->crash();
    return [host] {
      if (!host->up()) host->restart();
    };
  }
  if (fault.kind == Fault::Kind::pause) {
    host->pause();
    return [host] { host->resume(); };
  }
  DiskOptions disk = host->disk.options();
  const auto restore = [host, disk] { host->set_disk(disk); };
  if (fault.kind == Fault::Kind::full_disk) disk.capacity = 0;
  if (fault.kind == Fault::Kind::slow_disk)
    disk.latency = disk.sync_latency = Latency::uniform(50ms, 500ms);
  if (fault.kind == Fault::Kind::failing_disk) disk.error_rate = std::max(disk.error_rate, 0.2);
  host->set_disk(disk);
  return restore;
}

void schedule_fault(const std::shared_ptr<NetworkModel>& network, const Fault& fault, Site site) {
  const auto begin = [=] {
    if (!network->running()) return;
    replay().record("faults", [&] { return to_text(fault); });
    const auto end = [network, undo = fault.peer != nullptr ? harm_link(*network, fault)
                                                            : harm_host(fault)] {
      if (network->running()) undo();
    };
    run_as_io_at(fault.end, TaskInit(end), site);
  };
  run_as_io_at(fault.start, TaskInit(begin), site);
}

}  // namespace
}  // namespace detail

Promise<void> inject_faults(SimulatedNetwork& network, const FaultOptions& options, Site site) {
  if (options.length <= Duration::zero() || options.longest <= Duration::zero())
    return detail::bad_argument<void>("the length and the longest of FaultOptions must be positive",
                                      site);
  network.network_->check_usable();
  detail::Replay& replay = detail::replay();
  for (const detail::Fault& fault : detail::draw_faults(*network.network_, options)) {
    replay.faults.emplace_back(fault.start, to_text(fault));
    if (!replay.chosen_faults || replay.chosen_faults->contains(replay.faults.size()))
      schedule_fault(network.network_, fault, site);
  }
  return sleep_for(options.length, {}, site);
}

}  // namespace tickloop
