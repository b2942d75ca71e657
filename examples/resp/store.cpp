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
    entry.value = command[2];
    set_expiry(key, entry, 0);
    record(key, entry);
    return std::string(ok_reply);
  }
  if (name == "INCR") return increment(key);
  if (name == "EXPIRE") return expire(key, command[2]);
  return remove(key);
}

void Store::restore(const Command& record) {
  const std::string key(record.at(0));
  erase(key);
  if (record.size() == 1) return;
  set_expiry(key, entries_[key] = {std::string(record.at(1))}, to_integer(record.at(2)).value());
}

std::string Store::increment(const std::string& key) {
  Entry& entry = entries_.try_emplace(key, Entry{"0"}).first->second;
  const std::optional<std::int64_t> value = to_integer(entry.value);
  if (!value || *value == std::numeric_limits<std::int64_t>::max()) return not_an_integer();
  entry.value = std::to_string(*value + 1);
  record(key, entry);
  return integer_reply(*value + 1);
}

std::string Store::expire(const std::string& key, std::string_view seconds) {
  const std::optional<std::int64_t> delay = to_integer(seconds);
  constexpr std::int64_t a_century = 3'155'760'000;
  if (!delay || *delay > a_century) return not_an_integer();
  if (*delay <= 0) return remove(key);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return integer_reply(0);
  set_expiry(key, found->second, (time_of_day() + std::chrono::seconds(*delay)).count());
  record(key, found->second);
  return integer_reply(1);
}

void Store::set_expiry(const std::string& key, Entry& entry, std::int64_t time_ms) {
  if (std::exchange(entry.expires_at, time_ms) != 0) loop_.clear(entry.expiry);
  if (time_ms == 0) return;
  entry.expiry =
      loop_.after(std::chrono::milliseconds(time_ms) - time_of_day(), [this, key] { erase(key); });
  loop_.unref(entry.expiry);
}

std::chrono::milliseconds Store::time_of_day() const {
  return std::chrono::floor<std::chrono::milliseconds>(epoch_ + loop_.now().time_since_epoch());
}

void Store::record(const std::string& key, const Entry& entry) const {
  if (record_) record_(array_of({key, entry.value, std::to_string(entry.expires_at)}));
}

std::string Store::remove(const std::string& key) {
  if (!erase(key)) return integer_reply(0);
  if (record_) record_(array_of({key}));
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
