#include "tickloop/file.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "files/file_job.hpp"
#include "pool/io_core.hpp"

namespace tickloop {
namespace detail {
namespace {

/// Reads at an offset, or without one, from where the last read ended. In a regular file that place
/// moves only with a result that was delivered, so a read that is cancelled or unseen loses
/// nothing.
class ReadRange final : public FileJob<std::string> {
 public:
  ReadRange(std::shared_ptr<const OpenFile> file, std::optional<std::uint64_t> offset,
            std::size_t length, std::string buffer)
      : FileJob(true), file_(std::move(file)), offset_(offset), length_(length) {
    result_ = std::move(buffer);
  }

  std::string describe() const override {
    return describe_file_operation(sequential_ ? "read" : "read_at", file_->path);
  }

  /// The error number for a range that cannot be read, or 0.
  int range_error() const noexcept {
    if (length_ > std::size_t{1} << 30) return EFBIG;
    if (sequential_ && length_ == 0) return EINVAL;
    const std::uint64_t last = std::numeric_limits<off_t>::max();
    return offset_.value_or(0) > last - length_ ? EOVERFLOW : 0;
  }

  // What the page cache holds can be read without blocking.
  bool try_quickly() noexcept override {
    constexpr std::size_t largest_quick_read = 65'536;
    if (!offset_ || length_ > largest_quick_read || result_->capacity() < length_) return false;
    result_->resize(length_);
    const iovec room{result_->data(), length_};
    return preadv2(file_->descriptor.get(), &room, 1, static_cast<off_t>(*offset_), RWF_NOWAIT) ==
           static_cast<ssize_t>(length_);
  }

 private:
  void prepare() noexcept override {
    if (sequential_ && file_->info.type == std::filesystem::file_type::regular)
      offset_ = file_->position;
  }

  void work() override {
    std::string& bytes = *result_;
    const int descriptor = file_->descriptor.get();
    if (!offset_) wait_for_writer(*file_);
    std::size_t size = 0;
    while (size < length_) {
      // Grown in steps, so that a generous length costs no more than the file gives.
      const std::size_t room =
          std::min(length_ - size, std::clamp(size, std::size_t{1} << 20, largest_transfer));
      if (bytes.size() < size + room) bytes.resize(size + room);
      const std::size_t count = transfer(descriptor, POLLIN, [&] {
        return offset_ ? pread(descriptor, &bytes[size], room, static_cast<off_t>(*offset_ + size))
                       : ::read(descriptor, &bytes[size], room);
      });
      size += count;
      if (count == 0 || !offset_) break;
    }
    bytes.resize(size);
  }

  void settle(const std::exception_ptr& reason) override {
    if (sequential_ && offset_ && !reason && result_has_consumer())
      file_->position = *offset_ + result_->size();
    FileJob::settle(reason);
  }

  std::shared_ptr<const OpenFile> file_;
  std::optional<std::uint64_t> offset_;
  bool sequential_ = !offset_;
  std::size_t length_;
};

Promise<std::string> start_read(IoCore& io, std::unique_ptr<ReadRange> job,
                                const std::stop_token& stop, Site site) {
  const int error = job->range_error();
  return io.start_file_job(std::move(job), error, stop, site);
}

}  // namespace
}  // namespace detail

const FileInfo& File::info() const {
  if (!file_) detail::misuse("this File is empty or moved from");
  return file_->info;
}

Promise<std::string> File::read_at(std::uint64_t offset, std::size_t length, std::string buffer,
                                   const std::stop_token& stop, Site site) const {
  static_cast<void>(info());
  return detail::start_read(
      *io_, std::make_unique<detail::ReadRange>(file_, offset, length, std::move(buffer)), stop,
      site);
}

Promise<std::string> File::read(std::size_t length, std::string buffer, const std::stop_token& stop,
                                Site site) const {
  static_cast<void>(info());
  io_->check_thread();
  auto job = std::make_unique<detail::ReadRange>(file_, std::nullopt, length, std::move(buffer));
  std::shared_ptr<detail::JobOrder> order = file_->reads.lock();
  if (!order) file_->reads = order = std::make_shared<detail::JobOrder>();
  job->keep_order(std::move(order));
  return detail::start_read(*io_, std::move(job), stop, site);
}

}  // namespace tickloop
