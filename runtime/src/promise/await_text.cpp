#include "promise/await_text.hpp"

#include <algorithm>
#include <utility>

#include "tickloop/awaits.hpp"

namespace tickloop {
namespace {

std::string age_text(Duration age) {
  using namespace std::chrono_literals;
  if (age < 1s) return std::to_string(age / 1ms) + " ms";
  return std::to_string(age / 1s) + "." + std::to_string(age % 1s / 100ms) + " s";
}

/// A label is the user's text, and must not begin a new line of a log.
std::string quoted_label(std::string label) {
  std::ranges::replace_if(label, [](unsigned char letter) { return letter < ' '; }, ' ');
  return " \"" + label + '"';
}

}  // namespace

std::string detail::short_function_name(std::string_view signature) {
  std::string name;
  std::string_view rest = signature;
  const auto skip = [&rest](std::string_view prefix) {
    const bool found = rest.starts_with(prefix);
    if (found) rest.remove_prefix(prefix.size());
    return found;
  };
  for (int depth = 0; !rest.empty();) {
    if (skip("(anonymous namespace)::") || skip("{anonymous}::") || skip("[abi:cxx11]")) continue;
    if (depth == 0 && name.ends_with("operator")) {
      name += skip("()") ? "()" : rest.substr(0, rest.find('('));
      break;
    }
    const char letter = rest.front();
    if (letter == '(' && depth == 0 && !name.empty() && !name.ends_with("::")) break;
    rest.remove_prefix(1);
    if (letter == '<' || letter == '(' || letter == '{') {
      ++depth;
    } else if (letter == '>' || letter == ')' || letter == '}') {
      --depth;
    } else if (depth == 0 && (letter == ' ' || letter == '*' || letter == '&')) {
      name.clear();  // The text so far was the return type.
    } else if (depth == 0) {
      name += letter;
    }
  }
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  if (signature.empty()) return "a coroutine";
  // The scope of a lambda in `main` or outside any function has no parentheses.
  const std::size_t unnamed = std::min({name.find("::::"), name.find("::$_"), name.find("$_")});
  if (name.empty() || name.ends_with("::") || name.starts_with("::") || unnamed == 0)
    return "lambda";
  if (unnamed != std::string::npos) return "lambda in " + name.substr(0, unnamed);
  const bool is_lambda = has(rest, "::<lambda") || has(rest, "::(anonymous class)::operator") ||
                         has(rest, "::(lambda)::") || rest.ends_with("::operator()") ||
                         has(rest, "::operator()(");
  return is_lambda ? "lambda in " + name : name;
}

std::string to_string(const std::vector<AwaitStep>& steps) {
  std::string text;
  Site last;
  for (const AwaitStep& step : steps) {
    text += (text.empty() ? "" : " > ") + step.name;
    if (!step.label.empty()) text += quoted_label(step.label);
    if (step.site.line() == 0) continue;
    const Site before = std::exchange(last, step.site);
    if (std::string_view(before.file_name()) != step.site.file_name()) {
      text += " (" + to_string(step.site) + ")";
    } else if (before.line() != step.site.line()) {
      text += " (:" + std::to_string(step.site.line()) + ")";
    }
  }
  return text;
}

std::string to_string(const AwaitChain& chain) {
  return to_string(chain.steps) + ", " + age_text(chain.age) +
         (chain.count > 1 ? " (" + std::to_string(chain.count) + " times)" : "");
}

std::string to_string(const std::vector<AwaitChain>& tree) {
  std::string text;
  const std::string* owner = nullptr;
  for (const AwaitChain& chain : tree) {
    if (owner == nullptr || *owner != chain.owner)
      text += (text.empty() ? "" : "\n") + chain.owner + ":";
    owner = &chain.owner;
    text += "\n  " + to_string(chain);
  }
  return text.empty() ? "nothing waits" : text;
}

}  // namespace tickloop
