// The keys of one loop.
#pragma once

#include <functional>
#include <string>
#include <tickloop/tickloop.hpp>
#include <unordered_map>

#include "protocol.hpp"

namespace resp {

namespace tl = tickloop;

class Store {
 public:
  /// `epoch` is the time of day, since 1970, at which the loop's clock was zero. `record` may be
  /// null.
  Store(tl::Loop& loop, tl::Duration epoch, std::function<void(std::string)> record)
      : loop_(loop), epoch_(epoch), record_(std::move(record)) {}
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  /// Runs a GET, SET, INCR, EXPIRE, or DEL of one key, with its name in capitals, and gives the
  /// reply.
  std::string execute(const Command& command);
  /// A record has a key alone if that was deleted, and otherwise also its value and when it
  /// expires.
  void restore(const Command& record);

 private:
  struct Entry {
    std::string value;
    /// In milliseconds since 1970, or 0.
    std::int64_t expires_at = 0;
    tl::TimerId expiry;
  };

  std::string increment(const std::string& key);
  std::string expire(const std::string& key, std::string_view seconds);
  void set_expiry(const std::string& key, Entry& entry, std::int64_t time_ms);
  [[nodiscard]] std::chrono::milliseconds time_of_day() const;
  void record(const std::string& key, const Entry& entry) const;
  std::string remove(const std::string& key);
  bool erase(const std::string& key);

  tl::Loop& loop_;
  tl::Duration epoch_;
  std::function<void(std::string)> record_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace resp
