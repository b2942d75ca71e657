// The CPU that ordinary jobs and reads of whole files cost, with 64 in flight from a scope.
#include <fcntl.h>
#include <sys/stat.h>

#include <deque>

#include "lab/scratch_file.hpp"
#include "micro/harness.hpp"

namespace bench {
namespace {

constexpr std::int64_t jobs = 8192;
constexpr std::int64_t in_flight = 64;
constexpr std::size_t file_size = 4096;

bool do_nothing() { return true; }

/// A few microseconds.
bool compute() {
  std::uint64_t value = 1;
  for (int step = 0; step < 3000; ++step) {
    value = value * 6364136223846793005U + 1;
    asm volatile("" : "+r"(value));
  }
  return value != 0;
}

/// Hands out the names of 2,000 files in turn, or names that no file has.
class Files {
 public:
  explicit Files(bool exist) : suffix_(exist ? "" : "-missing") {
    while (files_.size() < 2000) files_.emplace_back(std::string(file_size, 'x'));
  }
  std::string next() { return files_[next_++ % files_.size()].path() + suffix_; }

 private:
  std::deque<tl::lab::ScratchFile> files_;
  std::string suffix_;
  std::size_t next_ = 0;
};

/// `start` returns a promise, and `is_right` judges its value.
template <class Start, class Judge>
tl::Promise<void> repeat_job(const Start& start, const Judge& is_right, std::int64_t& done) {
  for (std::int64_t count = 0; count < jobs / in_flight; ++count) {
    auto pending = start();
    done += is_right(co_await std::move(pending)) ? 1 : 0;
  }
}

template <class Start, class Judge>
void our_jobs(State& state, const Start& start, const Judge& is_right) {
  Tickloop subject;
  tl::Scope scope;
  const auto start_one = [&] { return start(subject.io); };
  measure_cpu(state, jobs, [&] {
    std::int64_t done = 0;
    for (std::int64_t count = 0; count < in_flight; ++count)
      scope.spawn([&] { return repeat_job(start_one, is_right, done); });
    subject.run();
    return done;
  });
}

/// `make` returns a job, which returns whether its result is right.
template <class Make>
void libuv_jobs(State& state, const Make& make) {
  struct Batch {
    struct Request : uv_work_t {
      std::invoke_result_t<Make> job;
      bool is_right = false;
    };

    void start() {
      if (started++ >= jobs) return;
      uv_queue_work(
          loop.get(), new Request{{}, make_job()},
          [](uv_work_t* work) {
            static_cast<Request*>(work)->is_right = static_cast<Request*>(work)->job();
          },
          [](uv_work_t* work, int /*status*/) {
            const std::unique_ptr<Request> request(static_cast<Request*>(work));
            auto& self = *static_cast<Batch*>(work->loop->data);
            self.done += request->is_right ? 1 : 0;
            self.start();
          });
    }

    const Make& make_job;
    peers::UvLoop loop{};
    std::int64_t started = 0;
    std::int64_t done = 0;
  } batch{make};
  batch.loop.get()->data = &batch;
  measure_cpu(state, jobs, [&] {
    batch.started = batch.done = 0;
    for (std::int64_t count = 0; count < in_flight; ++count) batch.start();
    batch.loop.run();
    return batch.done;
  });
}

/// One job for the whole file, which is quicker than libuv's four `uv_fs` calls.
struct ReadWhole {
  bool operator()() {
    const tl::detail::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    struct stat status{};
    if (!file.valid() || fstat(file.get(), &status) != 0) return !exists;
    bytes.resize(static_cast<std::size_t>(status.st_size));
    return read(file.get(), bytes.data(), bytes.size()) == file_size;
  }

  std::string path;
  bool exists;
  std::string bytes{};
};

template <auto Job>
bool add_jobs(const std::string& workload) {
  return add(workload + "/tickloop",
             [](State& state) {
               our_jobs(state, [](tl::Io& io) { return io.offload(Job); }, std::identity());
             }) &&
         add(workload + "/libuv", [](State& state) { libuv_jobs(state, [] { return Job; }); });
}

void small_files(State& state) {
  Files files(true);
  our_jobs(
      state, [&](tl::Io& io) { return io.read_file(files.next()); },
      [](const std::string& bytes) { return bytes.size() == file_size; });
}

void missing_files(State& state) {
  Files files(false);
  our_jobs(
      state, [&](tl::Io& io) { return tl::settled(io.read_file(files.next())); },
      [](const tl::Settled<std::string>& outcome) { return outcome.reason != nullptr; });
}

template <bool Exist>
void libuv_files(State& state) {
  Files files(Exist);
  libuv_jobs(state, [&] { return ReadWhole{files.next(), Exist}; });
}

const bool jobs_added =
    add_jobs<do_nothing>("empty_jobs") && add_jobs<compute>("short_jobs") &&
    add("small_files/tickloop", small_files) && add("small_files/libuv", libuv_files<true>) &&
    add("missing_files/tickloop", missing_files) && add("missing_files/libuv", libuv_files<false>);

}  // namespace
}  // namespace bench
