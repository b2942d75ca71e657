#include "tickloop/io.hpp"

#include "base/process.hpp"
#include "files/path_jobs.hpp"
#include "files/write_file.hpp"
#include "pool/cpu_job.hpp"
#include "pool/io_core.hpp"

namespace tickloop {

using detail::start_on_path;
using Path = std::filesystem::path;

const std::shared_ptr<detail::IoCore>& detail::core_of(const Io& io) noexcept { return io.core_; }

Io::Io(Loop& loop, IoOptions options) : Io(loop, WorkerPool(), options) {}

Io::Io(Loop& loop, const WorkerPool& pool, IoOptions options) {
  static_cast<void>(detail::parts_of(loop));  // Checks the thread.
  core_ = std::make_shared<detail::IoCore>(pool.lanes_, options.grace);
}

Io::~Io() {
  if (core_->out_of_reach("an Io") || detail::exiting_from_a_callback()) {
    detail::leak(core_);
  } else {
    core_->close();
  }
}

Promise<std::string> Io::read_file(Path path, ReadOptions options, const std::stop_token& stop,
                                   Site site) {
  return start_on_path<detail::ReadFile>(*core_, stop, site, std::move(path), options.max_bytes);
}

void Io::check_usable() const { core_->check_usable(); }

void Io::read_file_then(Path path, std::function<void(Settled<std::string>)> callback,
                        ReadOptions options, Site site) {
  check_usable();
  auto job = std::make_unique<detail::ReadFileThen>(std::move(path), options.max_bytes, callback);
  if (const int error = detail::path_error(job->path); error != 0) {
    auto fail = [callback = std::move(callback),
                 reason = std::make_exception_ptr(detail::os_error(error, job->describe()))] {
      callback({std::nullopt, reason});
    };
    detail::enqueue(Source::pending, detail::TaskInit(std::move(fail)), site);
  } else {
    job->keep_order(detail::FileQueues::of_this_loop().paths.of(job->whole_path()));
    const detail::EnteredOwner no_owner(nullptr);  // A callback is the loop's.
    core_->submit(std::move(job), PoolLane::files, {}, site);
  }
}

Promise<File> Io::open(Path path, const std::stop_token& stop, Site site) {
  return start_on_path<detail::OpenForReading>(*core_, stop, site, std::move(path), core_, nullptr);
}

Promise<void> Io::write_file(Path path, std::string bytes, const std::stop_token& stop, Site site) {
  return start_on_path<detail::WriteFile>(*core_, stop, site, std::move(path), std::move(bytes));
}

Promise<FileInfo> Io::stat(Path path, const std::stop_token& stop, Site site) {
  return start_on_path<detail::StatFile>(*core_, stop, site, std::move(path));
}

void Io::submit(std::unique_ptr<detail::CpuWork> work, detail::PromiseState& promise,
                const std::stop_token& stop, Site site) {
  if (stop.stop_requested()) {
    promise.reject(detail::cancellation_of([] { return "offload"; }));
  } else {
    core_->submit(std::make_unique<detail::CpuJob>(std::move(work), promise), PoolLane::cpu, stop,
                  site);
  }
}

}  // namespace tickloop
