#include "network/read_queue.hpp"

#include <algorithm>
#include <array>

#include "network/stream_core.hpp"

namespace tickloop::detail {

ReadQueue::ReadQueue(StreamCore& stream) noexcept : stream_(stream), reads_(stream) {}

inline std::size_t ReadQueue::match(const Wanted& wanted, std::size_t searched) const noexcept {
  const std::string_view bytes = buffered();
  if (wanted.kind == Wanted::Kind::exactly) return bytes.size() >= wanted.size ? wanted.size : 0;
  if (wanted.kind != Wanted::Kind::until) return std::min(bytes.size(), wanted.size);
  const std::size_t place =
      bytes.substr(0, wanted.size)
          .find(wanted.delimiter, searched - std::min(searched, wanted.delimiter.size() - 1));
  return place == std::string_view::npos ? 0 : place + wanted.delimiter.size();
}

inline void ReadQueue::keep(std::string_view bytes) {
  buffer_.erase(0, std::exchange(start_, 0));
  buffer_.append(bytes);
}

void ReadQueue::consume(std::size_t size) noexcept {
  TICKLOOP_ASSERT(buffer_.empty() || size <= buffered().size());
  start_ += size;
  searcher_ = nullptr;
  unreported_ = std::min(unreported_, buffer_.size() - std::min(start_, buffer_.size()));
  if (start_ < buffer_.size()) return;
  std::string().swap(buffer_);
  start_ = 0;
}

bool ReadQueue::serve_at_once(const QueuedWait& started) noexcept try {
  Read* read = (buffer_.empty() && !end_) || lost_bytes_ ? nullptr : reads_.next();
  return read == &started && serve(*read);
} catch (const std::bad_alloc&) {
  return false;
}

void ReadQueue::add(const Wanted& wanted, PromiseState& promise, const std::stop_token& stop,
                    Site site) {
  reads_.add(promise, stop, site, wanted);
}

bool ReadQueue::serve_first(OpenTransport& transport) noexcept {
  Read* read = reads_.next();
  const std::size_t ahead = std::exchange(ahead_, 0);
  try {
    if (!lost_bytes_) {
      if (read != nullptr && serve(*read)) return true;
      if (end_ || !transport.may_have_input() || (read == nullptr && ahead == 0)) return false;
      if (read != nullptr && read->wanted.pipe != nullptr && fetch_into_pipe(transport, *read))
        return true;
      return refill(transport, read, read != nullptr ? read->wanted.most_at_once() : ahead);
    }
  } catch (const std::bad_alloc&) {
    lost_bytes_ = true;
  }
  if (read != nullptr) read->fail(stream_.failure(ENOMEM, "read from"));
  return read != nullptr;
}

[[gnu::always_inline]] inline bool ReadQueue::refill(OpenTransport& transport, Read* read,
                                                     std::size_t most) {
  std::array<char, 65'536> scratch;
  const bool is_direct = read != nullptr && read->wanted.kind == Wanted::Kind::into;
  const Transfer got =
      transport.receive(is_direct ? std::span(read->wanted.room, most)
                                  : std::span(scratch.data(), std::min(most, scratch.size())));
  bytes_received_ += got.bytes;
  if (got.error == EAGAIN) return false;
  if (got.bytes == 0) {
    end_ = got.error;
  } else if (is_direct) {
    read->give<std::size_t>(got.bytes);
    return true;
  }
  if (read != nullptr && read->wanted.kind == Wanted::Kind::some && got.bytes != 0) {
    read->give<std::string>(std::string(scratch.data(), got.bytes));
    return true;
  }
  keep({scratch.data(), got.bytes});
  if (read == nullptr || read->wanted.kind == Wanted::Kind::more) unreported_ += got.bytes;
  return read != nullptr && serve(*read);
}

bool ReadQueue::fetch_into_pipe(OpenTransport& transport, Read& read) {
  std::shared_ptr<KernelPipe> pipe = PipeStock::of_this_loop()->take();
  if (!pipe || transport.receive_into(*pipe, read.wanted.size) == 0) return false;
  bytes_received_ += pipe->size();
  *read.wanted.pipe = std::move(pipe);
  read.give<std::string>();
  return true;
}

std::size_t ReadQueue::read_ahead(OpenTransport& transport) noexcept {
  const Read* read = reads_.first();
  if (read == nullptr || read->wanted.room != nullptr || read->wanted.pipe != nullptr ||
      has_bytes() || end_ || lost_bytes_)
    return 0;
  try {
    refill(transport, nullptr, read->wanted.most_at_once());
  } catch (const std::bad_alloc&) {
    lost_bytes_ = true;
  }
  return buffer_.size();
}

bool ReadQueue::serve(Read& read) {
  if (serve_from_buffer(read)) return true;
  const std::optional<int> error = std::exchange(end_, std::nullopt);
  if (error) end(read, *error != 0 ? *error : stream_.error_at_end());
  return error.has_value();
}

bool ReadQueue::serve_from_buffer(Read& read) {
  const Wanted& wanted = read.wanted;
  if (buffer_.empty()) return false;
  if (wanted.kind == Wanted::Kind::more) {
    if (unreported_ == 0) return false;
    read.give<std::size_t>(std::exchange(unreported_, 0));
    return true;
  }
  unreported_ = 0;
  const std::size_t size = match(wanted, searcher_ == &read ? searched_ : 0);
  if (size == 0) {
    searcher_ = &read;
    searched_ = buffered().size();
    if (wanted.kind != Wanted::Kind::until || searched_ < wanted.size) return false;
    read.fail(failure_of(EMSGSIZE, [&] {
      return stream_.describe_wait() + ": no delimiter came within the limit of " +
             std::to_string(wanted.size) + " bytes";
    }));
    searcher_ = nullptr;
  } else if (wanted.kind == Wanted::Kind::into) {
    buffered().copy(wanted.room, size);
    consume(size);
    read.give<std::size_t>(size);
  } else {
    std::string bytes = size == buffer_.size() ? std::exchange(buffer_, {})
                                               : std::string(buffered().substr(0, size));
    consume(size);
    read.give<std::string>(std::move(bytes));
  }
  return true;
}

void ReadQueue::end(Read& read, int error) {
  const Wanted& wanted = read.wanted;
  searcher_ = nullptr;
  if (error != 0) {
    read.fail(stream_.failure(error, "read from"));
  } else if (wanted.gives_count()) {
    read.give<std::size_t>(std::size_t{0});
  } else if (wanted.kind == Wanted::Kind::exactly || !buffer_.empty()) {
    read.fail(failure_of(ENODATA, [&] {
      return stream_.describe_wait() + ": the stream ended after " +
             std::to_string(buffered().size()) +
             (wanted.kind == Wanted::Kind::exactly ? " of " + std::to_string(wanted.size) + " bytes"
                                                   : " bytes with no delimiter");
    }));
  } else {
    read.give<std::string>();
  }
}

void ReadQueue::fail_all(const std::exception_ptr& reason) noexcept {
  reads_.start_all();
  while (Read* read = reads_.next()) read->fail(reason);
}

std::string ReadQueue::close() noexcept {
  cancel_all();
  unreported_ = 0;
  buffer_.erase(0, std::exchange(start_, 0));
  return std::exchange(buffer_, {});
}

}  // namespace tickloop::detail
