// The names of functions, as reports show them. Any thread.
#pragma once

#include <string>
#include <string_view>

namespace tickloop::detail {

/// Shortens a function name from a compiler or a demangler to "Shop::price" or "lambda in main".
std::string short_function_name(std::string_view signature);

}  // namespace tickloop::detail
