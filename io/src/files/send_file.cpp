// Feeds a file to a stream's write queue. Loop thread only.
//
// `sendfile` would wait for the disk on the loop's thread. So a pool job splices each piece into a
// pipe, which holds its pages in memory, and the loop sends them from there.
#include <algorithm>

#include "files/file_core.hpp"
#include "files/paths.hpp"
#include "network/stream_core.hpp"

namespace tickloop {
namespace detail {
namespace {

class FileFeed final : public Feed {
 public:
  /// If `range` has no length, sends up to the end of the file.
  FileFeed(File file, StreamCore& stream, FileRange range, Site site)
      : handle_(std::move(file)), stream_(stream), range_(range), step_(*this, site) {
    has_more = range.length != 0;
    file_.pin();
  }
  ~FileFeed() override {
    cancel_read();
    file_.unpin();
  }

 private:
  static constexpr std::size_t most_in_memory = 262'144;

  void want_piece() noexcept override {
    if (reading_.get() == nullptr) after_checkpoint(step_);
  }

  void want_piece_now() noexcept override {
    cancel_read();
    try {
      if (auto bytes = file_.read_piece_now(position(), next_size(most_in_memory)))
        supply({std::move(*bytes)});
    } catch (...) {
      give_up(std::current_exception());
    }
  }

  std::uint64_t position() const noexcept { return range_.offset + count; }
  std::size_t next_size(std::size_t most) const noexcept {
    return range_.length ? std::min<std::uint64_t>(*range_.length - count, most) : most;
  }

  void step() noexcept {
    if (!has_more) return;  // The stream has failed.
    try {
      reading_.get() == nullptr ? start_read() : finish_read();
    } catch (...) {
      give_up(std::current_exception());
    }
  }

  // A pipe holds the file's own pages, which would show later changes, so a writable `File` is
  // copied instead. The last bytes of any file are copied too: reading them detects truncation.
  void start_read() {
    constexpr std::size_t last_bytes = 4096;
    const std::size_t ahead = next_size(KernelPipe::capacity + last_bytes);
    if (range_.length && ahead > most_in_memory && !file_.options.writes() &&
        stream_.is_plain_socket()) {
      if (!stock_) stock_ = PipeStock::of_this_loop();
      pipe_ = stock_->take();
    }
    const EnteredOwner unowned(loop_owner());
    const std::size_t size = pipe_ ? ahead - last_bytes : next_size(most_in_memory);
    reading_ = Handle<StateOf<std::string>>(&Access::state(file_.start_read(
        {"send_file", position(), size, {}, file_.paths_order, pipe_}, {}, step_.site)));
    reading_->attach(step_);
  }

  void finish_read() {
    if (reading_->rejected()) return give_up(reading_->reason());
    Piece piece{std::exchange(reading_, {})->take(), std::move(pipe_)};
    if (piece.pipe && piece.pipe->size() == 0) piece.pipe.reset();
    supply(std::move(piece));
  }

  void cancel_read() noexcept {
    step_.try_unlink();
    if (pipe_) stock_->forget(std::exchange(pipe_, nullptr));
    if (const auto read = std::move(reading_); read.get() != nullptr && read->maker() != nullptr) {
      read->mark_handled();
      read->maker()->cancel();
    }
  }

  // `supply` and `give_up` may destroy this object.

  void supply(Piece&& piece) {
    if (piece.size() == 0 && range_.length) {
      throw os_error(ENODATA, describe_file_operation("send_file", file_.path) +
                                  ": the file ended after " + std::to_string(count) + " of " +
                                  std::to_string(*range_.length) + " bytes");
    }
    count += piece.size();
    has_more = piece.size() != 0 && count != range_.length;
    stream_.shared_from_this()->refill(std::move(piece));
  }

  void give_up(std::exception_ptr reason) noexcept {
    failure = std::move(reason);
    stream_.shared_from_this()->fail(ECONNABORTED, "a file could not be sent whole");
  }

  const File handle_;
  FileCore& file_ = core_of(handle_);
  StreamCore& stream_;
  const FileRange range_;
  std::shared_ptr<PipeStock> stock_;
  /// The pipe that the pending read may fill.
  std::shared_ptr<KernelPipe> pipe_;
  Handle<StateOf<std::string>> reading_;
  MemberMicrotask<FileFeed, &FileFeed::step> step_;
};

}  // namespace
}  // namespace detail

Promise<std::uint64_t> send_file(const File& file, const Stream& stream, FileRange range,
                                 const std::stop_token& stop, Site site) {
  using detail::largest_offset;
  const detail::FileCore& source = detail::core_of(file);
  detail::StreamCore& target = detail::core_of(stream);
  const auto refuse = [&](int error, const char* why) {
    const auto what = [&] {
      return detail::describe_file_operation("send_file", source.path) + why;
    };
    return detail::fail_later<std::uint64_t>(detail::failure_of(error, what), site);
  };
  if (source.is_closed()) return refuse(EBADF, ", which is closed");
  if (source.stream) return refuse(ESPIPE, ", which is a pipe or a terminal: use copy");
  if (range.offset > largest_offset || range.length > largest_offset - range.offset)
    return refuse(EOVERFLOW, "");
  if (const std::uint64_t size = range.length ? 0 : source.expected_size(); size != 0) {
    if (range.offset > size) return refuse(EINVAL, ", from an offset past its end");
    range.length = size - range.offset;
  }
  return target.write(std::make_unique<detail::FileFeed>(file, target, range, site), stop, site);
}

}  // namespace tickloop
