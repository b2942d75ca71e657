// The reads of a `File`, and the position that `File::read` advances.
#include "files/file_core.hpp"
#include "files/paths.hpp"

namespace tickloop::detail {

Promise<std::string> FileCore::read(std::optional<std::uint64_t> offset, std::size_t length,
                                    std::string buffer, const std::stop_token& stop, Site site) {
  const char* operation = offset ? "read_at" : "read";
  const auto what = [&] { return describe_file_operation(operation, path); };
  if (is_cancelled(stop) || !attached()) return cancelled_wait<std::string>(what);
  if (!offset && length == 0)
    return bad_argument<std::string>(what() + ": 0 bytes would look like the end of the file",
                                     site);
  const int error = is_closed_                                     ? EBADF
                    : length > std::size_t{1} << 30                ? EFBIG
                    : offset && stream                             ? ESPIPE
                    : offset.value_or(0) > largest_offset - length ? EOVERFLOW
                                                                   : 0;
  if (error != 0) return fail_later<std::string>(failure_of(error, what), site);
  if (stream) return stream->read(length, stop, site);
  if (offset)
    return start_read({operation, offset, length, std::move(buffer), paths_order}, stop, site);
  Promise<std::string> promise =
      reads_.add_new<std::string>(stop, site, *this, length, std::move(buffer));
  if (reader_ == nullptr) advance_reads();
  return promise;
}

std::string FileCore::describe_wait() const { return describe_file_operation("read", path); }

void FileCore::on_take_started(const QueuedWait& /*take*/) noexcept {
  serve_read();
  on_wait_withdrawn();
}

void FileCore::on_wait_withdrawn() noexcept {
  if (reader_ != reads_.first()) reader_ = nullptr;
  self_while_reading_ = weak_from_this().lock();
  read_step_.try_unlink();
  current_context->add_microtask(read_step_);
}

bool FileCore::pending_read_suits(const Read* read) const noexcept {
  if (pending_read_.get() == nullptr) return false;
  const bool is_stale =
      pending_is_stale_ || (paths_order && paths_order->last_change() != change_before_pending_);
  if (read != nullptr) return read == reader_ || (!is_stale && read->length == pending_length_);
  // Keep no end-of-file or error result, since it may be out of date by the next read.
  return !is_stale && (pending_read_->pending() ||
                       (pending_read_->fulfilled() && !pending_read_->peek().empty()));
}

void FileCore::serve_read() noexcept {
  Read* read = pending_read_.get() != nullptr && pending_read_->settled() ? reads_.next() : nullptr;
  if (read == nullptr || !pending_read_suits(read)) return;
  reader_ = nullptr;
  const auto result = std::move(pending_read_);
  if (result->rejected()) return read->fail(result->reason());
  std::string bytes = result->take();
  position_ += bytes.size();
  read->give<std::string>(std::move(bytes));
}

void FileCore::advance_reads() noexcept {
  const std::shared_ptr<FileCore> keep = self_while_reading_ = shared_from_this();
  serve_read();
  read_step_.try_unlink();
  if (pending_read_suits(reads_.first())) {
    reader_ = reads_.first();  // From now on, a later change does not make the disk read stale.
    if (pending_read_->pending()) return pending_read_->attach(read_step_);
    if (reads_.empty()) self_while_reading_.reset();
    return;
  }
  if (const auto unwanted = std::move(pending_read_);
      unwanted.get() != nullptr && unwanted->maker() != nullptr)
    unwanted->maker()->cancel();
  Read* first = reads_.first();
  if (first == nullptr) return self_while_reading_.reset();
  if (first->turn && first->turn->is_held_back()) return;
  const EnteredOwner unowned(loop_owner());
  const bool has_offsets = info.type != std::filesystem::file_type::character;
  try {
    pending_read_ = Handle<StateOf<std::string>>(&Access::state(
        start_read({"read", has_offsets ? std::optional(position_) : std::nullopt, first->length,
                    std::move(first->buffer), first->turn ? nullptr : paths_order},
                   {}, first->site)));
    reader_ = first;
    pending_length_ = first->length;
    pending_is_stale_ = false;
    // A read that reserved its position is ordered before any changes requested since.
    change_before_pending_ = paths_order && !first->turn ? paths_order->last_change() : 0;
    read_step_.site = first->site;
    pending_read_->attach(read_step_);
  } catch (...) {
    first->fail(std::current_exception());
    on_wait_withdrawn();
  }
}

}  // namespace tickloop::detail
