// The logic common to every `File`: changes are ordered, syncs are shared, and a failed sync fails
// all later ones. Real and simulated files each provide the operations. Loop thread only.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "files/turnstile.hpp"
#include "network/kernel_pipe.hpp"
#include "pool/writes.hpp"
#include "port/port.hpp"
#include "tickloop/file_system.hpp"

namespace tickloop::detail {

inline constexpr std::uint64_t largest_offset = std::numeric_limits<off_t>::max();

struct FileChange {
  enum class Kind : std::uint8_t { write_at, append, truncate };

  Kind kind;
  /// For `truncate`, the new size.
  std::uint64_t offset = 0;
  std::string bytes;
};

struct FileRead {
  const char* operation;
  /// Empty for a device that has no offsets.
  std::optional<std::uint64_t> offset;
  std::size_t length;
  std::string buffer;
  /// The read queues here, unless this is null.
  std::shared_ptr<Turnstile> order;
  /// If this is not null and the file supports it, the bytes go here instead of into the result.
  std::shared_ptr<KernelPipe> pipe{};
};

/// How many changes of a batch were applied, and the error that stopped the next one.
struct Applied {
  std::size_t count = 0;
  int error = 0;
};

/// What a file has the disk do for a request. A file takes one step at a time.
enum class FileStep : std::uint8_t { none, change, sync, close };

class FileCore : public LoopResource,
                 WaitSource,
                 WriteSource,
                 public std::enable_shared_from_this<FileCore> {
 public:
  /// `writes` is null for a simulated file, which has no real data to finish writing or to lose.
  FileCore(std::filesystem::path file_path, const FileInfo& file_info, OpenOptions open_options,
           std::shared_ptr<Turnstile> order, Writes* writes, Site site);
  virtual ~FileCore();

  /// Without an offset, continues from where the last such read ended.
  Promise<std::string> read(std::optional<std::uint64_t> offset, std::size_t length,
                            std::string buffer, const std::stop_token& stop, Site site);
  Promise<void> change(FileChange change, const std::stop_token& stop, Site site);
  Promise<void> sync(const std::stop_token& stop, Site site);
  Promise<void> close(const std::stop_token& stop, Site site);

  // For `send_file`.

  /// The size at open, adjusted for every change requested through this file.
  std::uint64_t expected_size() const noexcept;
  bool is_closed() const noexcept { return is_closed_; }
  /// A closed file is not released while a send has pinned it.
  void pin() noexcept { ++pins_; }
  void unpin() noexcept;
  virtual Promise<std::string> start_read(FileRead&& read, const std::stop_token& stop,
                                          Site site) = 0;
  /// Blocks, and may throw. Returns `nullopt` while an earlier change is pending.
  virtual std::optional<std::string> read_piece_now(std::uint64_t offset, std::size_t length);

  /// Cancels every pending request, and every later call.
  void on_loop_destroyed() noexcept override;

  const std::filesystem::path path;
  const FileInfo info;
  const OpenOptions options;
  /// Where the file's operations queue. May be null if the file is only read.
  const std::shared_ptr<Turnstile> paths_order;
  /// Set for a pipe or a terminal. The stream then orders the operations.
  std::optional<Stream> stream;

 protected:
  /// At most one `apply` or `start_sync` is in progress at a time.
  virtual Promise<Applied> apply(std::vector<FileChange> changes, Site site) = 0;
  virtual Promise<void> start_sync(Site site) = 0;
  /// Takes the place of `start_sync` for a `close`. `is_last` is false if the file is pinned.
  virtual Promise<void> start_close(bool /*is_last*/, Site /*site*/) {
    return Promise<void>::resolve();
  }
  /// Closes the file once the reads in progress have finished. May be called more than once.
  virtual void release() noexcept = 0;

 private:
  class Request;
  class Turn;
  struct Read final : QueuedWait {
    Read(Site origin, FileCore& source, std::size_t most, std::string&& room)
        : QueuedWait(origin), file(source), length(most), buffer(std::move(room)) {
      if (!file.reads_.empty()) take_turn();
    }
    void take_turn() {
      if (file.paths_order)
        turn.emplace(file.paths_order, Use::read, [&source = file] { source.on_wait_withdrawn(); });
    }
    void on_rest() noexcept override { turn.reset(); }
    // The loser of a choice that is awaited again is ordered as if it were a new call.
    void on_wake() noexcept override { take_turn(); }
    ~Read() override {
      if (owner() != nullptr && is_cancelled()) file.pending_is_stale_ = true;
    }

    FileCore& file;
    std::size_t length;
    std::string buffer;
    /// Set for a read queued behind another read. Reserves its position in the path's order until
    /// its disk read has finished.
    std::optional<ReadTurn> turn;
  };

  std::string describe() const override;
  bool advance_now() noexcept final;
  /// `change` is only for `FileStep::change`.
  Promise<void> add(FileStep step, FileChange change, const std::stop_token& stop, Site site);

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
  void wait_for_step(PromiseState& result) noexcept;
  void finish_step() noexcept;
  void end_step(const std::exception_ptr& failure) noexcept;
  void release_if_done() noexcept;

  Writes* const writes_;
  /// The file's size after the changes applied so far.
  std::uint64_t size_ = info.size;
  std::weak_ptr<Turn> last_turn_;
  /// The changes and syncs that have not begun.
  List<Request, FileCore> queued_;
  /// The requests of the current batch. Once its changes are applied, only its syncs remain.
  List<Request, FileCore> in_batch_;
  std::size_t queued_bytes_ = 0;
  /// True from the call of `close` on.
  bool is_closed_ = false;
  std::size_t pins_ = 0;
  /// Runs after the checkpoint, so that all the checkpoint's requests start together.
  MemberMicrotask<FileCore, &FileCore::start_next> next_{*this, Site()};
  /// The step in progress, and its promise, which `finish_` waits for.
  FileStep step_ = FileStep::none;
  Handle<PromiseState> step_result_;
  MemberMicrotask<FileCore, &FileCore::finish_step> finish_{*this, Site()};
  /// The error of a change that failed since the last sync.
  std::exception_ptr change_failure_;
  std::exception_ptr sync_failure_;
  /// The first failure of a change or a sync that `close` waited for.
  std::exception_ptr failure_since_close_;
  /// The failures of this step that no handler will see.
  Losses unheard_;
  /// Keeps a file alive while it has requests. For that time it is also a source of `writes_`.
  std::shared_ptr<FileCore> self_;

  // Calls of `File::read` are takes (see `WaitQueue`): the position moves only when one is served.
  // If a read loses a choice, its disk read is kept for the next read, unless a change or a
  // cancellation comes in between.
  bool pending_is_stale_ = false;
  std::size_t change_before_pending_ = 0;
  WaitQueue<Read> reads_{*this};
  std::uint64_t position_ = 0;
  /// The read that the disk read was started for, until it is served or withdrawn.
  const Read* reader_ = nullptr;
  std::size_t pending_length_ = 0;
  Handle<StateOf<std::string>> pending_read_;
  MemberMicrotask<FileCore, &FileCore::advance_reads> read_step_{*this, Site()};
  std::shared_ptr<FileCore> self_while_reading_;
};

/// Takes ownership of `core`.
File file_handle(FileCore* core);

}  // namespace tickloop::detail
