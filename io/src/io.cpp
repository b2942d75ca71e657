#include "tickloop/io.hpp"

#include "files/read_file.hpp"
#include "io_core.hpp"

namespace tickloop {

namespace {

template <class Job, class... Args>
auto start_on_path(detail::IoCore& core, Site site, std::filesystem::path path, Args&&... args) {
  const int error = detail::path_error(path);
  auto job = std::make_unique<Job>(std::move(path), std::forward<Args>(args)...);
  if (error == 0) return core.start_file_job(std::move(job), site);
  return detail::fail_later<typename Job::Result>(
      std::make_exception_ptr(detail::os_error(error, job->describe())), site);
}

}  // namespace

const std::shared_ptr<detail::IoCore>& detail::core_of(const Io& io) noexcept { return io.core_; }

Io::Io(Loop& loop, IoOptions options) : Io(loop, WorkerPool(), options) {}

Io::Io(Loop& loop, const WorkerPool& pool, IoOptions options)
    : core_(std::make_shared<detail::IoCore>(detail::engine_of(loop), pool.lanes_, options)) {}

Io::~Io() { core_->close(); }

Promise<std::string> Io::read_file(std::filesystem::path path, ReadOptions options, Site site) {
  return start_on_path<detail::ReadFile>(*core_, site, std::move(path), options.max_bytes);
}

void Io::read_file_then(std::filesystem::path path,
                        std::function<void(Settled<std::string>)> callback, ReadOptions options,
                        Site site) {
  const int error = detail::path_error(path);
  auto job = std::make_unique<detail::ReadFileThen>(std::move(path), options.max_bytes, callback);
  if (error == 0) {
    core_->submit_file(std::move(job), site);
    return;
  }
  auto fail = [callback = std::move(callback),
               reason = std::make_exception_ptr(detail::os_error(error, job->describe()))] {
    callback({std::nullopt, reason});
  };
  detail::enqueue(Source::pending, detail::TaskInit(std::move(fail)), site);
}

void Io::submit(std::unique_ptr<detail::PoolJob> job, Site site) {
  core_->submit_cpu(std::move(job), site);
}

}  // namespace tickloop
