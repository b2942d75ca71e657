// The names of functions, as reports show them. Any thread.
#pragma once

#include <string>
#include <string_view>

namespace tickloop::detail {

/// Reduces what a compiler or a demangler calls a function to "Shop::price" or "lambda in main".
std::string short_function_name(std::string_view signature);

}  // namespace tickloop::detail
