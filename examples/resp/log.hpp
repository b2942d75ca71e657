// A file of records that survives a crash. Each has its length and a checksum before it.
#pragma once

#include <deque>
#include <functional>
#include <string_view>
#include <tickloop/tickloop.hpp>

namespace resp {

namespace tl = tickloop;

class Log {
 public:
  Log(tl::FileSystem& files, std::filesystem::path path) : files_(files), path_(std::move(path)) {}
  virtual ~Log() = default;

  /// Gives each whole record to `replay`, and moves what follows to the end of PATH.cut. Gives the
  /// size of that.
  tl::Promise<std::uint64_t> open(std::function<void(std::string_view)> replay);
  void append(std::string_view record);
  /// Fulfils when all that was appended is on the disk. After any failure it never does again.
  virtual tl::Promise<void> sync();
  /// Rejects when the log has failed.
  [[nodiscard]] tl::Promise<void> watch() const {
    return failure_.receive().then([] {});
  }

 protected:
  // The simulation plants its bugs by overriding these, and `sync`.

  virtual tl::Promise<void> cut_tail(std::uint64_t size) { return file_.truncate(size); }
  virtual tl::Promise<void> sync_name() {
    return files_.sync_directory(path_.has_parent_path() ? path_.parent_path() : ".");
  }

 private:
  /// Gives the size of the whole records.
  tl::Promise<std::uint64_t> read_records(std::function<void(std::string_view)> replay);

  /// Gives the file as much of the backlog as it has room for.
  void write_backlog();
  tl::Promise<void> save_tail(std::uint64_t from);
  /// Fulfils when `change` has settled.
  tl::Promise<void> note_failure_of(const tl::Promise<void>& change);

  tl::FileSystem& files_;
  std::filesystem::path path_;
  tl::File file_;
  /// A file queues 256 MiB at most, so the records behind that wait here.
  std::deque<std::string> backlog_;
  std::uint64_t records_passed_on_ = 0;
  std::size_t unwritten_bytes_ = 0;
  tl::Promise<void> last_append_;
  /// Nothing is sent on it. It is closed with the first error.
  tl::Channel<bool> failure_{0};
  /// The cancellation of a client is no failure of the log, and must not hide one.
  tl::Scope watchers_;
};

}  // namespace resp
