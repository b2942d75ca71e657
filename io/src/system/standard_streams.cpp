#include "tickloop/standard_streams.hpp"

#include <sys/stat.h>

#include <map>
#include <mutex>

#include "network/stream_core.hpp"
#include "pipes/pipe.hpp"
#include "system/standard_streams.hpp"

namespace tickloop {
namespace detail {
namespace {

using FileId = std::pair<dev_t, ino_t>;

std::optional<FileId> id_of(int number) noexcept {
  struct stat status{};
  return fstat(number, &status) == 0 ? std::optional(FileId(status.st_dev, status.st_ino))
                                     : std::nullopt;
}

const std::array files_at_start{id_of(0), id_of(1), id_of(2)};

/// Returns `nullopt` if the standard descriptor was closed. Its number may since have been reused
/// by one of the library's own descriptors, which are all close-on-exec.
std::optional<FileId> file_at(int number) noexcept {
  const std::optional<FileId> file = id_of(number);
  return fcntl(number, F_GETFD) == 0 || file == files_at_start[static_cast<std::size_t>(number)]
             ? file
             : std::nullopt;
}

/// The rest of a line that was only partly written to a pipe or a terminal. Every loop that writes
/// to the same file finishes this line first, so no line is torn. Any thread.
struct UnfinishedLine {
  std::mutex mutex;
  std::string rest;

  /// The map and its mutex are never destroyed, since other loops may run during `exit`.
  static std::shared_ptr<UnfinishedLine> of(FileId file) {
    static constinit std::mutex guard;
    static auto* const all = new std::map<FileId, std::weak_ptr<UnfinishedLine>>;
    const std::scoped_lock lock(guard);
    std::erase_if(*all, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<UnfinishedLine> line = (*all)[file].lock();
    if (!line) (*all)[file] = line = std::make_shared<UnfinishedLine>();
    return line;
  }
};

/// `end` only closes our copy of the descriptor. The next read or write reopens it.
class StandardPipe final : public Pipe {
 public:
  StandardPipe(int number, Site site)
      : Pipe(Medium::standard, name_of(number), nullptr, site), number_(number) {
    if (const int error = open(); error != 0) throw os_error(error, name_of(number));
  }

  Transfer send(std::span<const std::string_view> pieces) override {
    if (const int error = ensure_open(); error != 0) return {.error = error};
    const std::scoped_lock lock(line_->mutex);
    if (const int error = finish_line(); error != 0) return {.error = error};
    const Transfer sent = Pipe::send(pieces);
    line_->rest = rest_of_line(pieces, sent.bytes);
    const std::size_t taken = sent.bytes + line_->rest.size();
    return sent.error != 0 ? sent : Transfer{taken, finish_line()};
  }

  int flush() override {
    const std::scoped_lock lock(line_->mutex);
    return finish_line();
  }

  int end() override {
    close();
    return 0;
  }

 private:
  static const char* name_of(int number) {
    constexpr std::array names{"standard input", "standard output", "standard error"};
    return names.at(static_cast<std::size_t>(number));
  }

  static std::string_view rest_of_line(std::span<const std::string_view> pieces,
                                       std::size_t sent) noexcept {
    constexpr std::size_t longest = 1 << 20;
    for (; !pieces.empty() && sent >= pieces[0].size(); pieces = pieces.subspan(1))
      sent -= pieces[0].size();
    if (sent == 0 || pieces[0][sent - 1] == '\n') return {};
    const std::string_view rest = pieces[0].substr(sent, longest);
    const std::size_t end = rest.find('\n');
    return end != std::string_view::npos ? rest.substr(0, end + 1) : std::string_view();
  }

  int open() override try {
    const std::optional<FileId> file = file_at(number_);
    const Descriptor nothing(file ? -1 : ::open("/dev/null", O_RDWR | O_CLOEXEC));
    if (!file && !nothing.valid()) return errno;
    line_ = UnfinishedLine::of(file.value_or(FileId()));
    borrow(file ? number_ : nothing.get());
    return 0;
  } catch (const std::system_error& error) {
    return error.code().value();
  }

  int finish_line() {
    for (std::string& rest = line_->rest; !rest.empty();) {
      const std::string_view piece = rest;
      const Transfer sent = Pipe::send({&piece, 1});
      if (sent.error != EAGAIN) rest.erase(0, sent.error != 0 ? rest.size() : sent.bytes);
      if (sent.error != 0) return sent.error;
    }
    return 0;
  }

  int number_;
  std::shared_ptr<UnfinishedLine> line_;
};

/// The standard streams of one loop, shared by its `Io`s.
class StandardStreams : public std::enable_shared_from_this<StandardStreams> {
 public:
  StandardStreams() noexcept { current = this; }
  StandardStreams(const StandardStreams&) = delete;
  StandardStreams& operator=(const StandardStreams&) = delete;
  ~StandardStreams() {
    current = nullptr;
    set_siblings(false);
  }

  static Stream get(Io& io, int number, Site site) {
    IoCore& core = *core_of(io);
    core.check_usable();
    if (!core.standard_streams)
      core.standard_streams =
          current != nullptr ? current->shared_from_this() : std::make_shared<StandardStreams>();
    if (!current->is_open(number)) current->open(number, site);
    return *current->streams[static_cast<std::size_t>(number)];
  }

  static inline constinit thread_local StandardStreams* current = nullptr;
  std::array<std::optional<Stream>, 3> streams;

 private:
  /// TLS closes the stream that it takes over.
  bool is_open(int number) const {
    const std::optional<Stream>& stream = streams.at(static_cast<std::size_t>(number));
    return stream && core_of(*stream).is_open();
  }

  // If standard output and error are the same file, they share one queue to keep their order.
  void open(int number, Site site) {
    const int other = STDOUT_FILENO + STDERR_FILENO - number;
    const bool joins_other = number != STDIN_FILENO && is_open(other) && file_at(number) &&
                             file_at(number) == file_at(other);
    const Stream stream = joins_other ? *streams.at(static_cast<std::size_t>(other))
                                      : Stream(std::make_unique<StandardPipe>(number, site), site);
    set_siblings(false);
    streams.at(static_cast<std::size_t>(number)) = stream;
    set_siblings(true);
  }

  void set_siblings(bool are_linked) {
    if (!streams[1] || !streams[2]) return;
    StreamCore& output = core_of(*streams[1]);
    StreamCore& errors = core_of(*streams[2]);
    output.sibling = are_linked && &output != &errors ? &errors : nullptr;
    errors.sibling = output.sibling != nullptr ? &output : nullptr;
  }
};

}  // namespace

std::optional<Promise<void>> flush_standard_streams(bool output, bool errors,
                                                    const std::stop_token& stop, Site site) {
  std::vector<Promise<void>> waits;
  for (const std::size_t number : {1U, 2U}) {
    if (!(number == 1 ? output : errors) || StandardStreams::current == nullptr ||
        !StandardStreams::current->streams[number])
      continue;
    StreamCore& stream = core_of(*StandardStreams::current->streams[number]);
    stream.flush_now();
    if (stream.has_writes())
      waits.push_back(stream.write({}, {}, WriteQueue::Then::pass, stop, site));
  }
  return waits.empty() ? std::nullopt : std::optional<Promise<void>>(all(waits, site));
}

}  // namespace detail

Stream standard_input(Io& io, Site site) {
  return detail::StandardStreams::get(io, STDIN_FILENO, site);
}

Stream standard_output(Io& io, Site site) {
  return detail::StandardStreams::get(io, STDOUT_FILENO, site);
}

Stream standard_error(Io& io, Site site) {
  return detail::StandardStreams::get(io, STDERR_FILENO, site);
}

Stream descriptor_stream(Io& io, int descriptor, Site site) {
  detail::core_of(io)->check_usable();
  auto pipe = std::make_unique<detail::Pipe>(
      detail::Medium::borrowed, "descriptor " + std::to_string(descriptor), nullptr, site);
  pipe->borrow(descriptor);
  return Stream(std::move(pipe), site);
}

}  // namespace tickloop
