// Ways to starve a loop, each with its remedy.
#pragma once

#include <span>
#include <string_view>
#include <tickloop/tickloop.hpp>

#include "lab/units.hpp"

namespace tickloop::lab {

struct Stage {
  tl::Loop& loop;
  /// The pool that the probes use too.
  tl::Io& io;
  std::size_t cpu_threads;
  /// A pool for jobs that block.
  tl::Io& spare_io;
  /// When the work is to be over.
  tl::TimePoint end;

  [[nodiscard]] bool goes_on() const;
};

struct Scenario {
  std::string_view name;
  std::string_view description;
  std::string_view remedy;
  void (*starve)(Stage&);
  /// The same work, done well.
  void (*behave)(Stage&);
  tl::LoopOptions remedy_options;
};

std::span<const Scenario> scenarios();

}  // namespace tickloop::lab
