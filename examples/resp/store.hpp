// The keys of one loop.
#pragma once

#include <string>
#include <tickloop/tickloop.hpp>
#include <unordered_map>

#include "protocol.hpp"

namespace resp {

namespace tl = tickloop;

class Store {
 public:
  explicit Store(tl::Loop& loop) : loop_(loop) {}
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  /// Runs a GET, SET, INCR, EXPIRE, or DEL of one key, with its name in capitals, and gives the
  /// reply.
  std::string execute(const Command& command);

 private:
  struct Entry {
    std::string value;
    tl::TimerId expiry;
  };

  std::string increment(const std::string& key);
  std::string expire(const std::string& key, std::string_view seconds);
  bool erase(const std::string& key);

  tl::Loop& loop_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace resp
