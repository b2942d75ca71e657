#include "network/stream_core.hpp"

#include <algorithm>
#include <array>

#include "tickloop/detail/cancellation.hpp"
#include "tickloop/detail/descriptor.hpp"

namespace tickloop::detail {
namespace {

template <class Operation>
bool is_wanted(const Operation& operation) {
  return Access::state(operation.resolver).pending();
}

}  // namespace

StreamCore::StreamCore(Engine& engine, std::unique_ptr<Socket> socket, Site site)
    : socket_(std::move(socket)), peer_(socket_->address) {
  attach(engine, site, false);
  socket_->owner = this;
}

std::string StreamCore::describe() const {
  return describe(reads_.empty() ? "write to" : "read from");
}

[[gnu::noinline]] std::string StreamCore::describe(const char* operation) const {
  return operation + (" " + to_string(peer_));
}

[[gnu::noinline]] std::exception_ptr StreamCore::failure(int error, const char* operation) const {
  return std::make_exception_ptr(os_error(error, describe(operation)));
}

Promise<std::string> StreamCore::read(std::size_t most, const std::stop_token& stop, Site site) {
  if (most == 0)
    throw std::invalid_argument("tickloop: a read of no bytes could not be told from the end");
  if (closing_) return fail_later<std::string>(failure(EBADF, "read from"), site);
  Deferred<std::string> result = with_resolvers<std::string>();
  // Never served within this call: a busy peer could then keep a checkpoint going for ever.
  note_wait(site);
  if (broken_ != 0 || socket_->may_have_input()) schedule();
  reads_.push_back({std::move(result.resolver), most});
  set_referenced(true);
  cancel_on(
      stop, result.promise, [this] { return describe("read from"); }, [this] { drop_cancelled(); },
      site);
  return std::move(result.promise);
}

Promise<void> StreamCore::write(std::string bytes, bool ends, const std::stop_token& stop,
                                Site site) {
  if (closing_ || (ended_ && !ends))
    return fail_later<void>(failure(closing_ ? EBADF : EPIPE, "write to"), site);
  if (stop.stop_requested()) return Promise<void>::reject(failure(ECANCELED, "write to"));
  Deferred<void> result = with_resolvers();
  note_wait(site);
  const bool is_first = writes_.empty() || writes_.back().outcome;
  Write& write = writes_.emplace_back(Write{std::move(result.resolver), std::move(bytes), ends});
  ended_ = ends;
  if (is_first && advance(write)) {
    if (const int error = *write.outcome; error != 0) {
      writes_.pop_back();
      return fail_later<void>(failure(error, "write to"), site);
    }
    schedule();
  }
  set_referenced(true);
  cancel_on(
      stop, result.promise, [this] { return describe("write to"); }, [this] { drop_cancelled(); },
      site);
  return std::move(result.promise);
}

Promise<void> StreamCore::close(const std::stop_token& stop, Site site) {
  if (!socket_) return Promise<void>::resolve();
  Deferred<void> result = with_resolvers();
  closers_.push_back(std::move(result.resolver));
  note_wait(site);
  release();
  cancel_on(
      stop, result.promise, [this] { return describe("close"); },
      [self = shared_from_this()] { self->reset(); }, site);
  return std::move(result.promise);
}

void StreamCore::release() noexcept {
  if (!socket_) return;
  closing_ = true;
  self_ = shared_from_this();
  cancel_reads();
  update();
}

void StreamCore::reset() noexcept {
  if (socket_) socket_->abort();
  shut();
}

void StreamCore::note_wait(Site site) {
  set_site(site);
  socket_->set_site(site);
}

void StreamCore::schedule() {
  if (scheduled_) return;
  auto task = [self = shared_from_this()] {
    self->scheduled_ = false;
    self->on_ready();
  };
  enqueue(Source::io, TaskInit(std::move(task)), site());
  scheduled_ = true;
}

[[gnu::flatten]] void StreamCore::on_ready() {
  if (!socket_) return;
  serve_writes();
  serve_reads();
  update();  // Last, since it may destroy this.
}

void StreamCore::serve_reads() {
  std::array<char, 65'536> buffer;
  for (; !reads_.empty() && (broken_ != 0 || socket_->may_have_input()); reads_.pop_front()) {
    const Read& read = reads_.front();
    const Transfer got =
        broken_ == ENOMEM
            ? Transfer{}
            : socket_->receive(std::span(buffer).first(std::min(read.most, buffer.size())));
    if (got.error == EAGAIN && broken_ == 0) return;
    if (broken_ == 0) broken_ = got.error;
    if (got.bytes == 0 && broken_ != 0) {
      read.resolver.reject(failure(broken_, "read from"));
    } else {
      deliver(read, std::string_view(buffer.data(), got.bytes));
    }
  }
}

void StreamCore::deliver(const Read& read, std::string_view bytes) noexcept {
  try {
    read.resolver.resolve(std::string(bytes));
  } catch (const std::bad_alloc&) {
    // The bytes are lost, so the stream must not go on as if there were no gap.
    broken_ = ENOMEM;
    Access::state(read.resolver).reject(std::current_exception());
  }
}

void StreamCore::serve_writes() {
  for (; !writes_.empty() && (writes_.front().outcome || advance(writes_.front()));
       writes_.pop_front()) {
    const Write& write = writes_.front();
    if (*write.outcome == 0) {
      write.resolver.resolve();
    } else {
      write.resolver.reject(failure(*write.outcome, "write to"));
    }
  }
}

// Says whether the write is over.
bool StreamCore::advance(Write& write) {
  int error = broken_ == 0 && write.ends ? socket_->end() : broken_;
  while (error == 0 && write.sent < write.bytes.size()) {
    const Transfer sent = socket_->send(std::string_view(write.bytes).substr(write.sent));
    if (sent.error == EAGAIN) return false;
    write.sent += sent.bytes;
    error = sent.error;
  }
  // After EPIPE, what the peer sent before it closed can still be read to its end.
  if (error != EPIPE && error != ENOTCONN) broken_ = error;
  write.outcome = error;
  return true;
}

void StreamCore::drop_cancelled() noexcept {
  reads_.remove_if([](const Read& read) { return !is_wanted(read); });
  writes_.remove_if(
      [](const Write& write) { return !is_wanted(write) && write.sent == 0 && !write.ends; });
  update();
}

void StreamCore::cancel_reads() noexcept {
  for (; !reads_.empty(); reads_.pop_front())
    Access::state(reads_.front().resolver).reject(cancellation_of([this] {
      return describe("read from");
    }));
}

void StreamCore::update() noexcept {
  const bool writing =
      std::ranges::any_of(writes_, is_wanted<Write>) || (!closers_.empty() && !writes_.empty());
  set_referenced(!reads_.empty() || writing);
  if (closing_ && !writing) shut();
}

[[gnu::noinline]] void StreamCore::shut() noexcept {
  if (!socket_) return;
  const std::shared_ptr<StreamCore> keep = std::move(self_);
  closing_ = true;
  // The peer must not take a stream that was cut short for one that ended.
  if (std::ranges::any_of(writes_,
                          [](const Write& write) { return !write.outcome && !write.ends; }))
    socket_->abort();
  socket_.reset();
  cancel_reads();
  for (; !writes_.empty(); writes_.pop_front())
    Access::state(writes_.front().resolver).reject(cancellation_of([this] {
      return describe("write to");
    }));
  for (const Resolver<void>& closer : std::exchange(closers_, {})) {
    try {
      enqueue(Source::close, TaskInit([closer] { closer.resolve(); }), site());
    } catch (const std::bad_alloc&) {
      closer.resolve();
    }
  }
  detach();
}

}  // namespace tickloop::detail
