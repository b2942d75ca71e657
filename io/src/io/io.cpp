#include "tickloop/io.hpp"

#include "base/process.hpp"
#include "files/folder_jobs.hpp"
#include "files/read_chunks.hpp"
#include "files/write_file.hpp"
#include "pool/cpu_job.hpp"
#include "pool/io_core.hpp"

namespace tickloop {

using detail::start_on_path;

const std::shared_ptr<detail::IoCore>& detail::core_of(const Io& io) noexcept { return io.core_; }

Io::Io(Loop& loop, IoOptions options) : Io(loop, WorkerPool(), options) {}

Io::Io(Loop& loop, const WorkerPool& pool, IoOptions options) {
  static_cast<void>(detail::parts_of(loop));  // Checks the thread.
  core_ = std::make_shared<detail::IoCore>(pool.lanes_, options.grace);
}

Io::~Io() {
  if (core_->out_of_reach("an Io")) {
    detail::leak(core_);
  } else if (detail::exiting_from_a_callback()) {
    core_->on_process_exit();
    detail::leak(core_);
  } else {
    core_->close();
  }
}

Promise<std::string> Io::start_read(Path path, ReadOptions options, const std::stop_token& stop,
                                    Site site) {
  return start_on_path<detail::ReadFile>(*core_, stop, site, std::move(path), *core_,
                                         options.max_bytes, stop);
}

void Io::check_usable() const { core_->check_usable(); }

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
  auto job =
      std::make_unique<detail::ReadFileThen>(std::move(path), *core_, options.max_bytes, callback);
  if (const int error = detail::path_error(job->path); error != 0) {
    auto fail = [callback = std::move(callback),
                 reason = std::make_exception_ptr(detail::os_error(error, job->describe()))] {
      callback({std::nullopt, reason});
    };
    detail::enqueue(Source::pending, detail::TaskInit(std::move(fail)), site);
  } else {
    job->keep_order(detail::FileQueues::of_this_loop().paths.of(job->whole_path()));
    core_->submit(std::move(job), PoolLane::files, nullptr, {}, site);
  }
}

Promise<void> Io::start_chunks(Path path, detail::ChunkHandler on_chunk, std::size_t chunk_bytes,
                               const std::stop_token& stop, Site site) {
  const auto slot =
      std::make_shared<detail::ReaderSlots::Slot>(detail::FileQueues::of_this_loop().reader_slots);
  return detail::feed_chunks(start_on_path<detail::OpenPath>(*core_, stop, site, std::move(path),
                                                             OpenOptions(), core_, slot),
                             slot, std::move(on_chunk), chunk_bytes, stop, site);
}

Promise<File> Io::start_open(Path path, OpenOptions options, const std::stop_token& stop,
                             Site site) {
  return start_on_path<detail::OpenPath>(*core_, stop, site, std::move(path), options, core_,
                                         nullptr);
}

Promise<void> Io::start_write(Path path, std::string bytes, WriteOptions options,
                              const std::stop_token& stop, Site site) {
  return start_on_path<detail::WriteFile>(*core_, stop, site, std::move(path), *core_,
                                          std::move(bytes), options, stop);
}

Promise<FileInfo> Io::start_stat(Path path, const std::stop_token& stop, Site site) {
  return start_on_path<detail::StatFile>(*core_, stop, site, std::move(path));
}

AsyncGenerator<DirectoryEntry> Io::start_list(Path path, Site site) {
  check_usable();
  return detail::list_folder(core_, path, detail::whole_path_of(path), site);
}

Promise<void> Io::start_make_directory(Path path, DirectoryOptions options,
                                       const std::stop_token& stop, Site site) {
  return start_on_path<detail::ChangeFolder>(
      *core_, stop, site, std::move(path), "make_directory",
      options.parents ? detail::make_folders : detail::make_folder);
}

Promise<void> Io::start_rename(Path from, Path to, const std::stop_token& stop, Site site) {
  return detail::rename_in_order(*core_, std::move(from), to, stop, site);
}

Promise<void> Io::start_remove(Path path, const std::stop_token& stop, Site site) {
  return start_on_path<detail::ChangeFolder>(*core_, stop, site, std::move(path), "remove",
                                             detail::remove_entry_at);
}

Promise<void> Io::start_sync_directory(Path path, const std::stop_token& stop, Site site) {
  return start_on_path<detail::ChangeFolder>(*core_, stop, site, std::move(path), "sync_directory",
                                             detail::sync_folder_at);
}

void Io::submit(PoolLane lane, std::unique_ptr<detail::CpuWork> work, detail::PromiseState& promise,
                const std::stop_token& stop, Site site) {
  if (detail::is_cancelled(stop))
    return detail::refuse_as_cancelled(
        promise, [lane] { return lane == PoolLane::cpu ? "offload" : "blocking"; });
  core_->submit(std::make_unique<detail::CpuJob>(std::move(work)), lane, &promise, stop, site);
}

}  // namespace tickloop
