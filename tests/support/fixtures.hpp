// What most tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <latch>
#include <memory>
#include <sstream>
#include <string>
#include <system_error>
#include <thread>
#include <tickloop/tickloop.hpp>
#include <vector>

#include "support/counters.hpp"

#include "base/descriptor.hpp"

namespace tl = tickloop;
using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

#ifdef TICKLOOP_SANITIZED
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

inline constexpr std::array all_profiles{tl::Profile::browser, tl::Profile::node,
                                         tl::Profile::node10};

inline tl::LoopOptions simulated(tl::Profile profile = tl::Profile::browser) {
  return {.profile = profile, .clock = tl::Clock::simulated};
}

/// What has run, as words with spaces between them.
class Trace {
 public:
  void add(const std::string& word) { text_ += (text_.empty() ? "" : " ") + word; }

  /// A callback that adds `word`.
  std::function<void()> operator()(const std::string& word) {
    return [this, word] { add(word); };
  }

  /// A callback that adds `word` and the simulated time in milliseconds.
  std::function<void()> timed(const tl::Loop& loop, const std::string& word = "") {
    return [this, &loop, word] { add(word + std::to_string(loop.now().time_since_epoch() / 1ms)); };
  }

  std::string take() { return std::exchange(text_, ""); }

 private:
  std::string text_;
};

/// A test with a simulated loop, run under each profile.
class EachProfile : public testing::TestWithParam<tl::Profile> {
 protected:
  Trace trace;
  tl::Loop loop{simulated(GetParam())};
};

inline std::string profile_name(const testing::TestParamInfo<tl::Profile>& each) {
  return std::string(tl::to_string(each.param));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define FOR_EACH_PROFILE(Suite)        \
  class Suite : public EachProfile {}; \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(all_profiles), profile_name)
// NOLINTEND(bugprone-macro-parentheses)

/// The message of what `action` throws.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline std::string message_of(const std::exception_ptr& error) {
  return error_of([&] { std::rethrow_exception(error); });
}

/// The `std::system_error` that `promise` rejects with.
template <class P>
std::system_error failure_of(tl::Loop& loop, P promise) {
  try {
    loop.run_until(std::move(promise));
  } catch (const std::system_error& error) {
    return error;
  }
  return {std::error_code(), "nothing was thrown"};
}

inline std::string here(int lines_on = 0, tl::Site site = tl::Site::current()) {
  return std::filesystem::path(site.file_name()).filename().string() + ":" +
         std::to_string(static_cast<int>(site.line()) + lines_on);
}

/// Sets a flag for as long as it, or what it was moved into, lives.
inline std::shared_ptr<void> alive_flag(bool& flag) {
  flag = true;
  return {nullptr, [&flag](void*) { flag = false; }};
}

/// Calls `action` when it, or what it was moved into, is destroyed.
inline std::shared_ptr<void> on_destruction(std::function<void()> action) {
  return {nullptr, [action = std::move(action)](void*) { action(); }};
}

inline tl::Promise<std::string> read_all(tl::Stream stream) {
  std::string text;
  for (std::string part = "?"; !part.empty(); text += part) part = co_await stream.read();
  co_return text;
}

/// No two neighbouring stretches of it are alike.
inline std::string pattern(std::size_t size) {
  std::string bytes;
  while (bytes.size() < size) bytes += std::to_string(bytes.size()) + ",";
  bytes.resize(size);
  return bytes;
}

inline void busy_for(tl::Duration length) {
  for (const auto end = std::chrono::steady_clock::now() + length;
       std::chrono::steady_clock::now() < end;) {
  }
}

/// Lowers a soft limit for as long as it lives.
class ResourceLimit {
 public:
  ResourceLimit(int resource, rlim_t value) : resource_(resource) {
    getrlimit(resource, &before_);
    const rlimit lowered{std::min(value, before_.rlim_max), before_.rlim_max};
    EXPECT_EQ(setrlimit(resource, &lowered), 0);
  }
  ResourceLimit(const ResourceLimit&) = delete;
  ResourceLimit& operator=(const ResourceLimit&) = delete;
  ~ResourceLimit() { setrlimit(resource_, &before_); }

 private:
  int resource_;
  rlimit before_{};
};

inline std::string content_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "tickloop-XXXXXX";
    path_ = mkdtemp(name.data());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  [[nodiscard]] std::filesystem::path file(const std::string& name,
                                           const std::string& content) const {
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
  }

  [[nodiscard]] std::filesystem::path pipe(const std::string& name) const {
    EXPECT_EQ(mkfifo((path_ / name).c_str(), 0600), 0);
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};
