// The record of where an exception has been. Loop thread only.
#pragma once

#include <exception>
#include <string_view>

#include "tickloop/site.hpp"

namespace tickloop::detail {

/// Adds a step to `origin_of(reason)`. `name` is a literal, or null for the function of `site`.
void note_passage(const std::exception_ptr& reason, const char* name, Site site,
                  std::string_view label = {}) noexcept;

}  // namespace tickloop::detail
