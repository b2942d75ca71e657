// Keeps each thread's latest stack samples as raw copies, and unwinds them only for a report.
#include "tickloop/stacks.hpp"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <span>

#include "monitor/sampler.hpp"
#include "monitor/thread_usage.hpp"
#include "stacks/symbols.hpp"

namespace tickloop {
namespace detail {
namespace {

struct Sample {
  std::shared_ptr<const StackCopy> copy;
  /// The callback that was running when the sample was requested, and the time that it represents.
  Site site;
  Nanos weight = 0;
};

struct NamedSample {
  /// In the order of `Report::stack`.
  std::vector<const StackFrame*> frames;
  Nanos weight;

  [[nodiscard]] const StackFrame& guilty() const noexcept {
    return frames.front()->is_users ? *frames.front() : *frames.back();
  }
};

/// Returns the user's frames, then the library frames that the innermost of them called. Library
/// frames between two user frames are dropped.
std::vector<const StackFrame*> users_first(const std::vector<const StackFrame*>& frames) {
  const auto is_users = [](const StackFrame* frame) { return frame->is_users; };
  std::vector<const StackFrame*> ordered;
  std::ranges::copy_if(frames, std::back_inserter(ordered), is_users);
  std::reverse_copy(frames.begin(), std::ranges::find_if(frames, is_users),
                    std::back_inserter(ordered));
  return ordered;
}

/// Keeps the samples with the `key` that has most weight, and returns that weight.
template <class Key>
Nanos keep_heaviest(std::vector<NamedSample>& samples, const Key& key) {
  std::map<decltype(key(samples.front())), Nanos> weights;
  for (const NamedSample& sample : samples) weights[key(sample)] += sample.weight;
  const auto heaviest =
      std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; });
  std::erase_if(samples, [&](const NamedSample& sample) { return key(sample) != heaviest->first; });
  return heaviest->second;
}

class Sampler final : public StackSampler, public std::enable_shared_from_this<Sampler> {
 public:
  std::unique_ptr<ThreadSamples> watch_this_thread() override;
  /// True in a child of `fork`, where a thread that no longer exists may have left `mutex_` locked.
  [[nodiscard]] bool is_inherited() const noexcept { return process_ != getpid(); }

  void explain(Report& report, std::span<const Sample> samples, Word outermost_return) {
    const std::scoped_lock lock(mutex_);
    const std::uint64_t generation = modules_.generation();
    if (!modules_.refresh()) return;
    if (modules_.generation() != generation) symbols_.forget();
    std::vector<NamedSample> named;
    Nanos total = 0;
    for (const Sample& sample : samples) {
      std::vector<const StackFrame*> frames;
      for (const Word address : modules_.unwind(*sample.copy, outermost_return)) {
        for (const StackFrame& frame : symbols_.frames_at(address, modules_))
          frames.push_back(&frame);
      }
      if (!frames.empty()) named.push_back({users_first(frames), sample.weight});
      total += sample.weight;
    }
    if (named.empty()) return;

    // Choose the function before the line, since a loop spreads its time over many lines.
    report.stack_share =
        ratio(keep_heaviest(named,
                            [](const NamedSample& sample) {
                              const StackFrame& frame = sample.guilty();
                              return std::tie(frame.function, frame.file, frame.module);
                            }),
              total);
    // Compilers give line 0 to instructions that several lines share.
    const auto has_line = [](const NamedSample& sample) { return sample.guilty().line != 0; };
    if (std::ranges::any_of(named, has_line)) std::erase_if(named, std::not_fn(has_line));
    keep_heaviest(named, [](const NamedSample& sample) { return sample.guilty().line; });
    keep_heaviest(named, [](const NamedSample& sample) {
      std::vector<std::pair<std::string_view, std::uint32_t>> calls;
      for (const StackFrame* frame : sample.frames)
        calls.emplace_back(frame->function, frame->line);
      return calls;
    });
    for (const StackFrame* frame : named.front().frames) report.stack.push_back(*frame);
  }

 private:
  const pid_t process_ = getpid();
  std::mutex mutex_;
  Modules modules_;
  Symbols symbols_;
};

class Samples final : public ThreadSamples {
 public:
  explicit Samples(std::shared_ptr<Sampler> sampler) : sampler_(std::move(sampler)) {}

  [[nodiscard]] bool works() const noexcept { return capture_.works(); }

  void take(Site site, Nanos weight) override {
    const std::scoped_lock lock(mutex_);
    collect();
    if (std::optional<StackCopy> copy = capture_.copy_if_blocked())
      return add(std::move(*copy), site, weight);
    // A system call that stays on the CPU is sampled only when it ends, so its weight accumulates.
    asked_ = {nullptr, site, asked_.weight + weight};
    capture_.arm();
  }

  void withdraw() override {
    const std::scoped_lock lock(mutex_);
    capture_.disarm();
    collect();
    asked_ = {};
    in_this_stall_ = 0;
  }

  void explain(Report& report, Nanos from, Nanos until) override {
    std::vector<Sample> samples;
    {
      const std::scoped_lock lock(mutex_);
      collect();
      std::ranges::copy_if(latest_, std::back_inserter(samples), [&](const Sample& sample) {
        return sample.copy->time >= from && sample.copy->time <= until;
      });
    }
    const auto is_culprits = [&](const Sample& sample) {
      return report.culprit && key_of(sample.site) == key_of(report.culprit->site);
    };
    if (std::ranges::any_of(samples, is_culprits)) std::erase_if(samples, std::not_fn(is_culprits));
    if (!samples.empty()) sampler_->explain(report, samples, capture_.outermost_return());
  }

 private:
  void collect() {
    if (std::optional<StackCopy> copy = capture_.collect())
      add(std::move(*copy), asked_.site, std::exchange(asked_.weight, 0));
  }

  void add(StackCopy copy, Site site, Nanos weight) {
    constexpr std::size_t most_samples = 512;
    constexpr std::size_t most_words = (std::size_t{8} << 20) / sizeof(Word);
    latest_.push_back({std::make_shared<const StackCopy>(std::move(copy)), site, weight});
    words_ += latest_.back().copy->words.size();
    for (++in_this_stall_; latest_.size() > most_samples || words_ > most_words;) {
      // If one stall fills the buffer, drop the lightest sample, so the rest still span the stall.
      const bool thins = latest_.size() <= std::min(in_this_stall_, most_samples);
      const auto dropped =
          thins ? std::ranges::min_element(latest_.begin(), latest_.end() - 1, {}, &Sample::weight)
                : latest_.begin();
      if (thins) std::next(dropped)->weight += dropped->weight;
      words_ -= dropped->copy->words.size();
      latest_.erase(dropped);
    }
  }

  const std::shared_ptr<Sampler> sampler_;
  std::mutex mutex_;
  StackCapture capture_;
  /// The site and weight for the copy that the signal handler will make.
  Sample asked_;
  std::deque<Sample> latest_;
  std::size_t words_ = 0;
  /// The number of samples taken since the last `withdraw`.
  std::size_t in_this_stall_ = 0;
};

std::unique_ptr<ThreadSamples> Sampler::watch_this_thread() {
  if (is_inherited()) return stack_sampler()->watch_this_thread();
  auto samples = std::make_unique<Samples>(shared_from_this());
  return samples->works() ? std::move(samples) : nullptr;
}

}  // namespace
}  // namespace detail

std::shared_ptr<StackSampler> stack_sampler() {
  // All monitors share one sampler, so debug information is read once. These statics are leaked
  // because monitor threads may still run during `exit`.
  static auto& mutex = *new std::mutex;
  static auto& shared = *new std::weak_ptr<detail::Sampler>;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<detail::Sampler> sampler = shared.lock();
  if (!sampler || sampler->is_inherited()) shared = sampler = std::make_shared<detail::Sampler>();
  return sampler;
}

}  // namespace tickloop
