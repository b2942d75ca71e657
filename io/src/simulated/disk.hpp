// A simulated host's `FileSystem`: a `Volume`, with delays and errors. Loop thread only.
#pragma once

#include <array>
#include <functional>

#include "files/turnstile.hpp"
#include "port/port.hpp"
#include "simulated/volume.hpp"
#include "tickloop/host.hpp"

namespace tickloop::detail {

class SimulatedHost;

class Disk final : public FileSystem {
 public:
  explicit Disk(SimulatedHost& host) : host_(host) { volume_.capacity = options_.capacity; }

  const DiskOptions& options() const noexcept { return options_; }
  void set_options(const DiskOptions& options);
  /// Ends every operation, open file and watch.
  void cancel_all() noexcept;
  void crash();

 private:
  class Operation;
  class OpenFile;

  enum class Kind : std::uint8_t { reads, changes, overwrites, syncs };

  using Orders = std::array<std::shared_ptr<Turnstile>, 2>;

  /// Waits for its turn in each non-null turnstile of `orders`, then for the disk's latency, and
  /// then calls `work`. A crash during the latency calls `cut_short` instead.
  template <class T, class F>
  Promise<T> run(Kind kind, const char* operation, const Path& path, Orders orders,
                 const std::stop_token& stop, Site site, F work,
                 std::function<void()> cut_short = nullptr);
  /// Like `run`, ordered by the turnstile of `path`.
  template <class T, class F>
  Promise<T> run_on_path(Kind kind, const char* operation, const Path& path,
                         const std::stop_token& stop, Site site, F work,
                         std::function<void()> cut_short = nullptr) {
    return run<T>(kind, operation, path, {order_of(path)}, stop, site, std::move(work),
                  std::move(cut_short));
  }
  std::shared_ptr<Turnstile> order_of(const Path& path) { return paths_.of("/" / path); }
  /// With `is_ordered`, the reads of the `File` are ordered with other operations on its path.
  Promise<File> open_file(const Path& path, OpenOptions options, bool is_ordered,
                          const std::stop_token& stop, Site site);
  /// Returns a function that calls `change` with probability one half.
  std::function<void()> perhaps(std::function<void()> change) const;
  /// Throws EIO at random, at the disk's error rate.
  void risk_error() const;

  Promise<std::string> start_read(Path path, ReadOptions options, const std::stop_token& stop,
                                  Site site) override;
  Promise<void> start_chunks(Path path, detail::ChunkHandler on_chunk, std::size_t chunk_bytes,
                             const std::stop_token& stop, Site site) override;
  Promise<File> start_open(Path path, OpenOptions options, const std::stop_token& stop,
                           Site site) override;
  Promise<void> start_write(Path path, std::string bytes, WriteOptions options,
                            const std::stop_token& stop, Site site) override;
  Promise<FileInfo> start_stat(Path path, const std::stop_token& stop, Site site) override;
  Promise<void> start_change(Change change, Path path, Path to, const std::stop_token& stop,
                             Site site) override;
  AsyncGenerator<DirectoryEntry> start_list(Path path, Site site) override;
  PathWatch start_watch(Path path, Site site) override;
  void check_usable() const override;

  SimulatedHost& host_;
  DiskOptions options_;
  Volume volume_;
  PathOrders paths_;
  List<Operation, Disk> operations_;
  List<OpenFile, Disk> files_;
};

}  // namespace tickloop::detail
