// Reads a whole file.
#include "io/file_job.hpp"
#include "pool/await_at.hpp"

namespace tickloop {
namespace detail {
namespace {

Promise<std::string> read_to_end(Stream stream, std::size_t max_bytes, std::string what,
                                 std::stop_token stop, Site site) {
  while (true) {
    if (const std::size_t count = co_await AwaitAt(stream.read_more(stop, site), site); count == 0)
      co_return std::string(stream.buffered());
    if (stream.buffered().size() > max_bytes) throw too_large(what, max_bytes);
  }
}

class ReadFile : public PathJob<std::string> {
 public:
  ReadFile(std::filesystem::path file, IoCore& io, ReadOptions options, std::stop_token stop)
      : PathJob("read_file", std::move(file)),
        io_(io),
        max_bytes_(options.max_bytes),
        stop_(std::move(stop)) {
    priority = options.priority;
  }

 protected:
  /// Whether `work` found a pipe or a terminal, which it leaves to the loop.
  bool found_stream() const noexcept { return stream_ != nullptr; }
  Promise<std::string> read_stream() {
    const auto read = [this] {
      return read_to_end(stream_->to_stream(io_, site()), max_bytes_, describe(), stop_, site());
    };
    return spawn(read, site());
  }

 private:
  void work() override {
    OpenFile file = open_file(whole_path().c_str(), O_RDONLY);
    if (file.error == EACCES) file = open_file(reachable_path().c_str(), O_RDONLY);
    if (file.error != 0) return fail_with_code(file.error);
    if (file.is_stream) {
      file.path = path;
      stream_ = std::make_unique<OpenFile>(std::move(file));
      return;
    }
    const int descriptor = file.descriptor.get();
    const std::size_t stated_size =
        file.info.type == std::filesystem::file_type::regular ? file.info.size : 0;
    if (stated_size > max_bytes_) throw too_large(describe(), max_bytes_);

    // The reported size is only a hint: files grow, and files under /proc report 0.
    std::string text(stated_size == 0 ? 0 : stated_size + 1, '\0');
    std::size_t size = 0;
    while (true) {
      if (size == text.size())
        text.resize(std::min(std::max(2 * size, std::size_t{65'536}) - 1, max_bytes_) + 1);
      const std::size_t room = std::min(text.size() - size, largest_transfer);
      const std::size_t count = transfer([&] { return read(descriptor, &text[size], room); });
      size += count;
      if (size > max_bytes_) throw too_large(describe(), max_bytes_);
      // A short read that ends at the reported size means end of file, which saves one more call.
      if (count == 0 || (count < room && size == stated_size)) break;
    }
    text.resize(size);
    if (size != stated_size) text.shrink_to_fit();
    result_ = std::move(text);
  }

  void settle(const std::exception_ptr& reason) override {
    if (reason || !found_stream()) return PathJob::settle(reason);
    const EnteredOwner callers(*owner());
    hand_over_to(read_stream());
  }

  IoCore& io_;
  std::size_t max_bytes_;
  std::stop_token stop_;
  std::unique_ptr<OpenFile> stream_;
};

/// Passes the outcome to a callback, in the completion's own task.
class ReadFileThen final : public ReadFile {
 public:
  using Callback = std::function<void(Settled<std::string>)>;

  ReadFileThen(std::filesystem::path file, IoCore& io, ReadOptions options, Callback callback)
      : ReadFile(std::move(file), io, options, {}), callback_(std::move(callback)) {}

 private:
  void settle(const std::exception_ptr& reason) override {
    const Callback callback = std::exchange(callback_, nullptr);
    if (!reason && found_stream()) {
      const EnteredOwner unowned(loop_owner());
      settled(read_stream(), site()).then(callback, site());
      return;
    }
    if (!cancelled()) {
      leave_queues();  // The callback may write to this path, and exit.
      callback({std::move(result_), reason});
      return;
    }
    // A cancellation happens inside another call, which must not run user code, so defer the
    // callback.
    auto report = [callback, reason] { callback({std::nullopt, reason}); };
    this_context().add_tick(*new CallableMicrotask<decltype(report)>(site(), std::move(report)));
  }

  Callback callback_;
};

}  // namespace
}  // namespace detail

Promise<std::string> Io::start_read(Path path, ReadOptions options, const std::stop_token& stop,
                                    Site site) {
  return detail::start_on_path<detail::ReadFile>(*core_, stop, site, std::move(path), *core_,
                                                 options, stop);
}

void Io::read_file_then(Path path, std::function<void(Settled<std::string>)> callback,
                        ReadOptions options, Site site) {
  check_usable();
  if (detail::HostOwner* host = detail::current_owner().host()) {
    const auto result = std::make_shared<Settled<std::string>>();
    auto deliver = [result, own = std::move(callback)] { own(std::move(*result)); };
    callback = [result, call = host->adopt(detail::TaskInit(std::move(deliver)), site, false)](
                   Settled<std::string> outcome) {
      *result = std::move(outcome);
      call();
    };
  }
  auto job = std::make_unique<detail::ReadFileThen>(std::move(path), *core_, options, callback);
  if (const int error = detail::path_error(job->path); error != 0) {
    auto fail = [callback = std::move(callback),
                 reason = std::make_exception_ptr(detail::os_error(error, job->describe()))] {
      callback({std::nullopt, reason});
    };
    detail::enqueue(Source::pending, detail::TaskInit(std::move(fail)), site);
  } else {
    core_->submit(std::move(job), PoolLane::files, nullptr, {}, site);
  }
}

}  // namespace tickloop
