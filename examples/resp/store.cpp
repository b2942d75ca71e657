#include "store.hpp"

#include <limits>

namespace resp {
namespace {

std::string not_an_integer() { return error_reply("value is not an integer or out of range"); }

}  // namespace

Store::~Store() {
  for (const auto& [key, entry] : entries_) loop_.clear(entry.expiry);
}

std::string Store::execute(const Command& command) {
  const std::string_view name = command[0];
  const std::string key(command[1]);
  if (name == "GET") {
    const auto found = entries_.find(key);
    return found != entries_.end() ? string_reply(found->second.value) : std::string(null_reply);
  }
  if (name == "SET") {
    Entry& entry = entries_[key];
    loop_.clear(entry.expiry);
    entry.value = command[2];
    return std::string(ok_reply);
  }
  if (name == "INCR") return increment(key);
  if (name == "EXPIRE") return expire(key, command[2]);
  return integer_reply(erase(key) ? 1 : 0);
}

std::string Store::increment(const std::string& key) {
  Entry& entry = entries_.try_emplace(key, Entry{"0"}).first->second;
  const std::optional<std::int64_t> value = to_integer(entry.value);
  if (!value || *value == std::numeric_limits<std::int64_t>::max()) return not_an_integer();
  entry.value = std::to_string(*value + 1);
  return integer_reply(*value + 1);
}

std::string Store::expire(const std::string& key, std::string_view seconds) {
  const std::optional<std::int64_t> delay = to_integer(seconds);
  if (!delay) return not_an_integer();
  if (*delay <= 0) return integer_reply(erase(key) ? 1 : 0);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return integer_reply(0);
  tl::TimerId& expiry = found->second.expiry;
  loop_.clear(expiry);
  expiry = loop_.after(std::chrono::seconds(*delay), [this, key] { erase(key); });
  loop_.unref(expiry);
  return integer_reply(1);
}

bool Store::erase(const std::string& key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return false;
  loop_.clear(found->second.expiry);
  entries_.erase(found);
  return true;
}

}  // namespace resp
