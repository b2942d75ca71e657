// Stalls that are each one line, some calls deep in a coroutine that others await.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <tickloop/tickloop.hpp>
#include <vector>

#include "lab/units.hpp"

namespace tickloop::lab {

class GuiltyLine {
 public:
  enum class Kind : std::uint8_t {
    computing,
    library_call,
    large_free,
    sleep,
    lock,
    read,
    page_faults
  };
  struct Row {
    Kind kind;
    const char* name;
    tl::Cause cause;
  };
  static constexpr std::array rows{
      Row{Kind::computing, "a loop that computes", tl::Cause::long_callback},
      Row{Kind::library_call, "a slow library call", tl::Cause::long_callback},
      Row{Kind::large_free, "a large free", tl::Cause::long_callback},
      Row{Kind::sleep, "a sleep", tl::Cause::blocking_call},
      Row{Kind::lock, "a contended lock", tl::Cause::blocking_call},
      Row{Kind::read, "a blocking read", tl::Cause::blocking_call},
      Row{Kind::page_faults, "page faults", tl::Cause::page_faults}};

  /// It may take long, so it is made before the loop has work.
  GuiltyLine(Kind kind, tl::Random& random);

  /// Stalls for about `length`, beside innocent lines that take up to a tenth as long.
  tl::Promise<void> handle_request(tl::Duration length);
  /// Whether `report` has this line first in its stack, and the coroutines that led to it.
  [[nodiscard]] bool is_named_by(const tl::Report& report) const;

 private:
  tl::Promise<void> look_up(tl::Duration length);
  void descend(std::uint64_t depth, tl::Duration length);
  void stall(tl::Duration length);
  /// Marks the calling line.
  void guilty(tl::Site site = tl::Site::current()) { site_ = site; }

  Kind kind_;
  tl::Random& random_;
  tl::Site site_;
  std::vector<std::unique_ptr<std::array<char, 160>>> blocks_;
  std::mutex mutex_;
  std::jthread other_;
};

}  // namespace tickloop::lab
