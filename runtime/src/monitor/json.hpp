// Text for JSON that we write. The library depends on oneTBB alone, so it has no JSON library.
#pragma once

#include <string>
#include <string_view>

namespace tickloop::detail {

/// `text` as a JSON string. A byte that is not part of valid UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);

}  // namespace tickloop::detail
