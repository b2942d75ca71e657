// What every `File` shares: the order of its changes, and syncs that are shared and whose failure
// lasts. A real file and a simulated one each provide the operations. Loop thread only.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "files/turnstile.hpp"
#include "network/kernel_pipe.hpp"
#include "port/port.hpp"
#include "tickloop/file_system.hpp"

namespace tickloop::detail {

struct FileChange {
  enum class Kind : std::uint8_t { write_at, append, truncate };

  Kind kind;
  /// Or the new size.
  std::uint64_t offset = 0;
  std::string bytes;
};

/// How many changes of a batch were made, and why the next was not.
struct Applied {
  std::size_t count = 0;
  int error = 0;
};

class FileCore : public LoopResource, WaitSource, public std::enable_shared_from_this<FileCore> {
 public:
  /// Its operations take their places in `paths_order`, which may be null if it is only read.
  FileCore(std::filesystem::path file_path, const FileInfo& file_info, OpenOptions options,
           std::shared_ptr<Turnstile> paths_order, Site site);
  virtual ~FileCore();

  /// Without an offset, it reads on from the last.
  Promise<std::string> read(std::optional<std::uint64_t> offset, std::size_t length,
                            std::string buffer, const std::stop_token& stop, Site site);
  Promise<void> change(FileChange change, const std::stop_token& stop, Site site);
  Promise<void> sync(const std::stop_token& stop, Site site);
  Promise<void> close(const std::stop_token& stop, Site site);

  // For `send_file`.

  /// Its size when it was opened, with the changes that have been asked of this.
  std::uint64_t expected_size() const noexcept;
  bool is_read_only() const noexcept { return !options_.writes(); }
  /// Reads into `pipe` and returns no bytes, if that is not null and the file allows it.
  virtual Promise<std::string> read_piece(std::uint64_t offset, std::size_t length,
                                          const std::shared_ptr<KernelPipe>& /*pipe*/, Site site) {
    return start_read("send_file", offset, length, {}, paths_order_, {}, site);
  }
  /// Blocks, and may throw. Returns nothing while an earlier change has yet to be made.
  virtual std::optional<std::string> read_piece_now(std::uint64_t offset, std::size_t length);

  /// Cancels all that waits, and every later call.
  void on_loop_destroyed() noexcept override;

  const std::filesystem::path path;
  const FileInfo info;
  /// For a pipe or a terminal, which keeps its own order.
  std::optional<Stream> stream;

 protected:
  /// It takes a place in `order`, unless that is null.
  virtual Promise<std::string> start_read(const char* operation,
                                          std::optional<std::uint64_t> offset, std::size_t length,
                                          std::string buffer, std::shared_ptr<Turnstile> order,
                                          const std::stop_token& stop, Site site) = 0;
  /// Only one of these two is under way at a time.
  virtual Promise<Applied> apply(std::vector<FileChange> changes, Site site) = 0;
  virtual Promise<void> start_sync(Site site) = 0;
  /// Closes the file, once the reads that have begun have ended. May be called more than once.
  virtual void release() noexcept = 0;

  virtual void on_request_added() noexcept {}

  /// The error of a `send_file` that needs another piece after `release`.
  std::system_error closed_under_send() const;
  /// Takes the steps that wait for a checkpoint, and returns whether there were any.
  bool take_due_steps() noexcept;
  /// From `on_request_added` until the step that finds nothing left to do.
  bool is_active() const noexcept { return self_ != nullptr; }
  const std::shared_ptr<Turnstile>& paths_order() const noexcept { return paths_order_; }

 private:
  class Request;
  class Turn;
  struct Read final : QueuedWait {
    Read(Site origin, FileCore& source, std::size_t most, std::string&& room)
        : QueuedWait(origin), file(source), length(most), buffer(std::move(room)) {
      if (file.paths_order_ && !file.reads_.empty())
        turn.emplace(file.paths_order_, Use::read, [&source] { source.on_wait_withdrawn(); });
    }
    void on_rest() noexcept override { turn.reset(); }
    ~Read() override {
      if (owner() != nullptr && is_cancelled()) file.pending_is_stale_ = true;
    }

    FileCore& file;
    std::size_t length;
    std::string buffer;
    /// One that is behind another read holds its place until its disk read can begin, and has
    /// ended.
    std::optional<ReadTurn> turn;
  };

  std::string describe() const override;
  /// With no `change`, this adds a sync, or the `close` if the file is closed.
  Promise<void> add(std::optional<FileChange> change, const std::stop_token& stop, Site site);

  std::string describe_wait() const override;
  void on_take_started(const QueuedWait& take) noexcept override;
  void on_wait_withdrawn() noexcept override;
  bool pending_read_suits(const Read* read) const noexcept;
  void serve_read() noexcept;
  void advance_reads() noexcept;

  std::shared_ptr<Turn> latest_turn(Use use);
  void join_last_append(FileChange& change);
  void look_again() noexcept;
  void start_next() noexcept;
  void start_batch();
  void finish_batch(Applied applied, const std::exception_ptr& reason) noexcept;
  void start_syncs();
  void finish_syncs(const std::exception_ptr& reason) noexcept;
  void finish_step() noexcept;

  const OpenOptions options_;
  const std::shared_ptr<Turnstile> paths_order_;
  /// After the changes that have been made.
  std::uint64_t size_ = info.size;
  std::weak_ptr<Turn> last_turn_;
  /// The changes and syncs that have not begun.
  List<Request, FileCore> queued_;
  /// Those of one turn, whose changes are being made. Afterwards only its syncs are left.
  List<Request, FileCore> in_batch_;
  std::size_t queued_bytes_ = 0;
  bool busy_ = false;
  bool is_closed_ = false;
  /// What a checkpoint asks for starts together.
  MemberMicrotask<FileCore, &FileCore::start_next> next_{*this, Site()};
  /// While it is busy, one of these two is under way, and `finish_` waits for it.
  Handle<StateOf<Applied>> applying_;
  Handle<StateOf<void>> syncing_;
  MemberMicrotask<FileCore, &FileCore::finish_step> finish_{*this, Site()};
  /// Of a change since the last sync.
  std::exception_ptr change_failure_;
  std::exception_ptr sync_failure_;
  /// Keeps a file alive while it has requests.
  std::shared_ptr<FileCore> self_;

  // The calls of `File::read` are takes: the position moves only when one is served. The disk read
  // of one that loses a choice goes on for the next, unless a change or a cancellation comes
  // between.
  bool pending_is_stale_ = false;
  std::size_t change_before_pending_ = 0;
  WaitQueue<Read> reads_{*this};
  std::uint64_t position_ = 0;
  /// The read that the disk read was started for, until it is served or withdrawn.
  const Read* reader_ = nullptr;
  std::size_t pending_length_ = 0;
  Handle<PromiseState> pending_read_;
  MemberMicrotask<FileCore, &FileCore::advance_reads> read_step_{*this, Site()};
  std::shared_ptr<FileCore> self_while_reading_;
};

/// Takes over `core`.
File file_handle(FileCore* core);

}  // namespace tickloop::detail
