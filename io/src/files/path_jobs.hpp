// The jobs that start from a path.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "files/file_job.hpp"
#include "files/file_queues.hpp"
#include "pool/io_core.hpp"
#include "tickloop/combinators.hpp"

namespace tickloop::detail {

class ReadFile : public PathJob<std::string> {
 public:
  ReadFile(std::filesystem::path file, std::size_t max_bytes)
      : PathJob("read_file", std::move(file)), max_bytes_(max_bytes) {}

 private:
  void work() override;
  [[noreturn]] void refuse_size() const;

  std::size_t max_bytes_;
};

/// Gives the outcome to a callback, in the completion's own task.
class ReadFileThen final : public ReadFile {
 public:
  using Callback = std::function<void(Settled<std::string>)>;

  ReadFileThen(std::filesystem::path file, std::size_t max_bytes, Callback callback)
      : ReadFile(std::move(file), max_bytes), callback_(std::move(callback)) {}

 private:
  void settle(const std::exception_ptr& reason) override;

  Callback callback_;
};

class StatFile final : public PathJob<FileInfo> {
 public:
  explicit StatFile(std::filesystem::path file) : PathJob("stat", std::move(file)) {}

 private:
  void work() override {
    struct stat status{};
    checked([&] { return ::stat(reachable_path().c_str(), &status); });
    result_ = to_info(status);
  }
};

class OpenForReading final : public PathJob<File> {
 public:
  /// `slot` may be null.
  OpenForReading(std::filesystem::path file, std::shared_ptr<IoCore> io,
                 std::shared_ptr<ReaderSlots::Slot> slot)
      : PathJob("open", std::move(file)), io_(std::move(io)), slot_(std::move(slot)) {}

 private:
  void work() override {
    auto file = std::make_shared<OpenFile>(open_for_reading(reachable_path()));
    file->path = path;
    result_.emplace(io_, std::move(file));
  }

  void join_queues() override {
    if (slot_) slot_->enter(*this);
    PathJob::join_queues();
  }
  void leave_queues() noexcept override {
    if (const auto slot = std::move(slot_)) slot->withdraw();
    PathJob::leave_queues();
  }

  std::shared_ptr<IoCore> io_;
  std::shared_ptr<ReaderSlots::Slot> slot_;
};

/// Starts a job after the earlier ones on its path that it conflicts with.
template <class Job, class... Args>
auto start_on_path(IoCore& io, const std::stop_token& stop, Site site, std::filesystem::path path,
                   Args&&... args) {
  io.check_usable();
  const int error = path_error(path);
  auto job = std::make_unique<Job>(std::move(path), std::forward<Args>(args)...);
  if (error == 0) job->keep_order(FileQueues::of_this_loop().paths.of(job->whole_path()));
  return io.start_file_job(std::move(job), error, stop, site);
}

}  // namespace tickloop::detail
