// The jobs that start from a path.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "files/file_job.hpp"
#include "files/file_queues.hpp"
#include "files/real_file.hpp"
#include "pool/io_core.hpp"
#include "tickloop/combinators.hpp"

namespace tickloop::detail {

class ReadFile : public PathJob<std::string> {
 public:
  ReadFile(std::filesystem::path file, IoCore& io, std::size_t max_bytes, std::stop_token stop)
      : PathJob("read_file", std::move(file)),
        io_(io),
        max_bytes_(max_bytes),
        stop_(std::move(stop)) {}

 protected:
  /// Whether `work` found a pipe or a terminal, which it leaves to the loop.
  bool found_stream() const noexcept { return stream_.descriptor.valid(); }
  Promise<std::string> read_stream();

 private:
  void work() override;
  void settle(const std::exception_ptr& reason) override;

  IoCore& io_;
  std::size_t max_bytes_;
  std::stop_token stop_;
  OpenFile stream_;
};

/// Gives the outcome to a callback, in the completion's own task.
class ReadFileThen final : public ReadFile {
 public:
  using Callback = std::function<void(Settled<std::string>)>;

  ReadFileThen(std::filesystem::path file, IoCore& io, std::size_t max_bytes, Callback callback)
      : ReadFile(std::move(file), io, max_bytes, {}), callback_(std::move(callback)) {}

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

class OpenPath final : public PathJob<File> {
 public:
  /// `slot` may be null.
  OpenPath(std::filesystem::path file, OpenOptions options, std::shared_ptr<IoCore> io,
           std::shared_ptr<ReaderSlots::Slot> slot)
      : PathJob("open", std::move(file), options.writes()),
        options_(options),
        io_(std::move(io)),
        slot_(std::move(slot)) {}

 private:
  bool writes() const noexcept override { return options_.writes(); }

  void work() override {
    const std::filesystem::path file = reachable_path();
    int flags = O_RDONLY;
    if (options_.writes()) {
      // A pipe that we could also read would never tell us that its reader has gone.
      struct stat status{};
      const bool only_writes = ::stat(file.c_str(), &status) == 0 &&
                               (S_ISFIFO(status.st_mode) || !may_access(file.c_str(), R_OK));
      flags = (only_writes ? O_WRONLY : O_RDWR) | (options_.create ? O_CREAT : 0) |
              (options_.exclusive ? O_CREAT | O_EXCL : 0) | (options_.truncate ? O_TRUNC : 0) |
              (options_.append ? O_APPEND : 0);
    }
    opened_ = open_file(file, flags);
    opened_.path = path;
  }

  void settle(const std::exception_ptr& reason) override {
    try {
      if (!reason)
        result_ =
            make_real_file(io_, std::move(opened_), options_, std::move(paths_order_), site());
    } catch (...) {
      return PathJob::settle(std::current_exception());
    }
    PathJob::settle(reason);
  }

  void join_queues() override {
    if (writes()) paths_order_ = FileQueues::of_this_loop().paths.of(whole_path());
    if (slot_) slot_->hold_back(*this);
    PathJob::join_queues();
  }
  void leave_queues() noexcept override {
    if (const auto slot = std::move(slot_); slot && slot->linked()) slot->leave();
    PathJob::leave_queues();
  }

  OpenOptions options_;
  OpenFile opened_;
  std::shared_ptr<Turnstile> paths_order_;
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
