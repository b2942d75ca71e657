#include "lab/starve/guilty_lines.hpp"

#include <sys/mman.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cmath>
#include <latch>
#include <regex>

#include "base/descriptor.hpp"
#include "lab/stress/tally.hpp"

namespace tickloop::lab {
namespace {

using namespace std::chrono_literals;

/// Keeps the compiler from dropping the code that made `result`, or jumping to the call before it.
void keep(const auto& result) { asm volatile("" : : "r"(&result) : "memory"); }

}  // namespace

GuiltyLine::GuiltyLine(Kind kind, tl::Random& random) : kind_(kind), random_(random) {
  if (kind != Kind::large_free) return;
  blocks_.resize(1'000'000);
  for (auto& block : blocks_) block = std::make_unique<std::array<char, 160>>();
  for (auto& block : blocks_) block.swap(blocks_[random.below(blocks_.size())]);
}

tl::Promise<void> GuiltyLine::handle_request(tl::Duration length) {
  tl::label("request");
  co_await look_up(length);
}

tl::Promise<void> GuiltyLine::look_up(tl::Duration length) {
  const auto innocent = [&] { return length * static_cast<int>(random_.below(100)) / 1000; };
  co_await tl::sleep_for(1ms);
  spin_for(innocent());
  descend(1 + random_.below(6), length);
  std::this_thread::sleep_for(innocent());
}

[[gnu::noinline]] void GuiltyLine::descend(std::uint64_t depth, tl::Duration length) {
  depth == 0 ? stall(length) : descend(depth - 1, length);
  keep(depth);
}

void GuiltyLine::stall(tl::Duration length) {
  using Clock = std::chrono::steady_clock;
  const tl::TimePoint end = Clock::now() + length;
  std::uint64_t rounds = 0;
  switch (kind_) {
    case Kind::computing:
      for (guilty(); Clock::now() < end;) keep(std::sqrt(static_cast<double>(++rounds)));
      break;
    case Kind::library_call:
      for (guilty(); Clock::now() < end;) keep(std::regex("([a-z]+[0-9]?){9}", std::regex::icase));
      break;
    case Kind::large_free:
      for (guilty(); !blocks_.empty() && Clock::now() < end;) blocks_.pop_back();
      break;
    case Kind::sleep:
      guilty(), std::this_thread::sleep_until(end);
      break;
    case Kind::lock: {
      const auto taken = std::make_shared<std::latch>(1);
      other_ = std::jthread([this, taken, end] {
        const std::scoped_lock lock(mutex_);
        taken->count_down();
        std::this_thread::sleep_until(end);
      });
      taken->wait();
      guilty(), keep(std::scoped_lock(mutex_));
      break;
    }
    case Kind::read: {
      const tl::detail::Descriptor timer(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
      const itimerspec once{.it_value = {length / 1s, (length % 1s).count()}};
      timerfd_settime(timer.get(), 0, &once, nullptr);
      std::uint64_t expiries = 0;
      guilty(), keep(read(timer.get(), &expiries, sizeof expiries));
      break;
    }
    case Kind::page_faults: {
      constexpr std::size_t size = std::size_t{1} << 30;
      void* memory =
          mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (memory == MAP_FAILED) throw std::bad_alloc();
      madvise(memory, size, MADV_NOHUGEPAGE);
      auto* bytes = static_cast<volatile char*>(memory);
      for (guilty(); rounds < size && Clock::now() < end; rounds += 4096) bytes[rounds] = 1;
      munmap(memory, size);
      break;
    }
  }
  keep(rounds);
}

bool GuiltyLine::is_named_by(const tl::Report& report) const {
  return !report.stack.empty() && report.stack.front().line == site_.line() &&
         report.stack.front().file.ends_with("/guilty_lines.cpp") && report.chain.size() == 2 &&
         report.chain.front().label == "request" && report.chain.back().name.ends_with("look_up");
}

}  // namespace tickloop::lab
