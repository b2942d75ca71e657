#include "tickloop/io.hpp"

#include "files/read_file.hpp"
#include "io_core.hpp"

namespace tickloop {

const std::shared_ptr<detail::IoCore>& detail::core_of(const Io& io) noexcept { return io.core_; }

Io::Io(Loop& loop, IoOptions options) : Io(loop, WorkerPool(), options) {}

Io::Io(Loop& loop, const WorkerPool& pool, IoOptions options)
    : core_(std::make_shared<detail::IoCore>(detail::engine_of(loop), pool.lanes_, options)) {}

Io::~Io() { core_->close(); }

Promise<std::string> Io::read_file(std::filesystem::path path, ReadOptions options, Site site) {
  return core_->start_file_job<detail::ReadFile>(site, std::move(path), options.max_bytes);
}

void Io::submit(std::unique_ptr<detail::PoolJob> job, Site site) {
  core_->submit_cpu(std::move(job), site);
}

}  // namespace tickloop
