// Work that goes to another thread and comes back: empty jobs, and cached reads.
#include <fcntl.h>

#include <array>
#include <vector>

#include "base/descriptor.hpp"
#include "lab/scratch_file.hpp"
#include "micro/harness.hpp"

namespace bench {
namespace {

constexpr std::int64_t jobs_per_batch = 4096;
constexpr std::size_t block_size = 4096;
constexpr std::size_t block_count = 64;

/// Hands out the jobs of a batch, and counts those that came back right.
struct Progress {
  bool start_one() { return started++ < jobs_per_batch; }
  [[nodiscard]] std::size_t offset() const {
    return static_cast<std::size_t>(started) % block_count * block_size;
  }

  std::int64_t started = 0;
  std::int64_t done = 0;
};

struct CachedFile {
  tl::lab::ScratchFile scratch{std::string(block_size * block_count, 'x')};
  tl::detail::Descriptor descriptor{open(scratch.path().c_str(), O_RDONLY)};
};

tl::Promise<void> keep_offloading(tl::Io& io, Progress& progress) {
  while (progress.start_one()) {
    const int result = co_await io.offload([] { return 1; });
    progress.done += result;
  }
}

tl::Promise<void> keep_reading(const tl::File& file, std::string& buffer, Progress& progress) {
  while (progress.start_one()) {
    buffer = co_await file.read_at(progress.offset(), block_size, std::move(buffer));
    progress.done += buffer.size() == block_size ? 1 : 0;
  }
}

/// Keeps `InFlight` jobs going: `start` is called with the number of each.
template <std::size_t InFlight, class Subject, class Start>
void measure_jobs(State& state, Subject& subject, Progress& progress, const Start& start) {
  measure(state, jobs_per_batch, [&] {
    progress = {};
    for (std::size_t slot = 0; slot < InFlight; ++slot) start(slot);
    subject.run();
    return progress.done;
  });
}

template <std::size_t InFlight>
void offload_tickloop(State& state) {
  Tickloop subject;
  Progress progress;
  measure_jobs<InFlight>(state, subject, progress,
                         [&](std::size_t /*slot*/) { keep_offloading(subject.io, progress); });
}

void queue_uv_work(uv_loop_t* loop, uv_work_t* request) {
  if (!static_cast<Progress*>(loop->data)->start_one()) return;
  uv_queue_work(
      loop, request, [](uv_work_t* work) { work->data = work; },
      [](uv_work_t* work, int /*status*/) {
        static_cast<Progress*>(work->loop->data)->done +=
            std::exchange(work->data, nullptr) == work ? 1 : 0;
        queue_uv_work(work->loop, work);
      });
}

template <std::size_t InFlight>
void offload_libuv(State& state) {
  peers::UvLoop subject;
  Progress progress;
  subject.get()->data = &progress;
  std::array<uv_work_t, InFlight> requests{};
  measure_jobs<InFlight>(state, subject, progress, [&](std::size_t slot) {
    queue_uv_work(subject.get(), &requests.at(slot));
  });
}

/// A pool of one thread, which is the quickest on two cores.
struct AsioPool : Asio {
  template <class Job>
  void keep_going(const Job& job) {
    if (!progress.start_one()) return;
    asio::post(pool, [this, job, offset = progress.offset()] {
      post([this, job, result = job(offset)] {
        progress.done += result;
        keep_going(job);
        if (progress.done == jobs_per_batch) context.stop();
      });
    });
  }

  asio::executor_work_guard<asio::io_context::executor_type> guard{context.get_executor()};
  asio::thread_pool pool{1};
  Progress progress;
};

template <std::size_t InFlight>
void offload_asio(State& state) {
  AsioPool subject;
  measure_jobs<InFlight>(state, subject, subject.progress, [&](std::size_t /*slot*/) {
    subject.keep_going([](std::size_t /*offset*/) { return 1; });
  });
}

void read_tickloop(State& state) {
  const CachedFile cached;
  Tickloop subject;
  const tl::File file = subject.loop.run_until(subject.io.open(cached.scratch.path()));
  std::vector<std::string> buffers(64);
  Progress progress;
  measure_jobs<64>(state, subject, progress,
                   [&](std::size_t slot) { keep_reading(file, buffers[slot], progress); });
}

struct UvRead {
  void start(uv_loop_t* loop) {
    auto& progress = *static_cast<Progress*>(loop->data);
    if (!progress.start_one()) return;
    request.data = this;
    const uv_buf_t room = uv_buf_init(buffer.data(), block_size);
    uv_fs_read(loop, &request, descriptor, &room, 1, static_cast<std::int64_t>(progress.offset()),
               [](uv_fs_t* read) {
                 static_cast<Progress*>(read->loop->data)->done +=
                     read->result == block_size ? 1 : 0;
                 uv_fs_req_cleanup(read);
                 static_cast<UvRead*>(read->data)->start(read->loop);
               });
  }

  int descriptor = -1;
  uv_fs_t request{};
  std::array<char, block_size> buffer{};
};

void read_libuv(State& state) {
  const CachedFile cached;
  peers::UvLoop subject;
  Progress progress;
  subject.get()->data = &progress;
  std::vector<UvRead> reads(64, {cached.descriptor.get()});
  measure_jobs<64>(state, subject, progress,
                   [&](std::size_t slot) { reads[slot].start(subject.get()); });
}

int read_block(const CachedFile& cached, char* buffer, std::size_t offset) {
  return pread(cached.descriptor.get(), buffer, block_size, static_cast<off_t>(offset)) ==
                 block_size
             ? 1
             : 0;
}

void read_asio(State& state) {
  const CachedFile cached;
  std::vector<std::array<char, block_size>> buffers(64);
  AsioPool subject;
  measure_jobs<64>(state, subject, subject.progress, [&](std::size_t slot) {
    subject.keep_going([&cached, buffer = buffers[slot].data()](std::size_t offset) {
      return read_block(cached, buffer, offset);
    });
  });
}

void read_floor(State& state) {
  const CachedFile cached;
  std::array<char, block_size> buffer{};
  measure(state, jobs_per_batch, [&] {
    Progress progress;
    while (progress.start_one())
      progress.done += read_block(cached, buffer.data(), progress.offset());
    return progress.done;
  });
}

template <std::size_t InFlight>
bool add_offload() {
  const std::string workload = "offload_" + std::to_string(InFlight);
  return add(workload + "/tickloop", offload_tickloop<InFlight>) &&
         add(workload + "/libuv", offload_libuv<InFlight>) &&
         add(workload + "/asio", offload_asio<InFlight>);
}

const bool pool_added = add_offload<1>() && add_offload<64>() &&
                        add("file_read/tickloop", read_tickloop) &&
                        add("file_read/libuv", read_libuv) && add("file_read/asio", read_asio) &&
                        add("file_read/floor", read_floor);

}  // namespace
}  // namespace bench
