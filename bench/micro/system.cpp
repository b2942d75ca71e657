// Appending to a file, and starting and reaping a process.
#include <fcntl.h>

#include "base/descriptor.hpp"
#include "lab/scratch_file.hpp"
#include "micro/harness.hpp"

namespace bench {
namespace {

constexpr std::int64_t records = 2048;
constexpr std::size_t record_size = 64;
constexpr std::int64_t processes = 20;

/// Gives the number of records in the file, and empties it.
std::int64_t take_records(const tl::lab::ScratchFile& file) {
  const auto size =
      static_cast<std::int64_t>(std::filesystem::file_size(file.path()) / record_size);
  std::filesystem::resize_file(file.path(), 0);
  return size;
}

tl::Promise<void> append_records(tl::File file, std::int64_t count) {
  while (count-- > 0) co_await file.append(std::string(record_size, 'x'));
}

template <std::int64_t InFlight>
void append_tickloop(State& state) {
  Tickloop subject;
  const tl::lab::ScratchFile scratch("");
  const tl::File file = subject.loop.run_until(subject.io.open(scratch.path(), {.append = true}));
  measure(state, records, [&] {
    for (std::int64_t writer = 0; writer < InFlight; ++writer)
      append_records(file, records / InFlight);
    subject.run();
    return take_records(scratch);
  });
}

struct UvAppender {
  void append() {
    if (left-- == 0) return;
    request.data = this;
    const uv_buf_t bytes = uv_buf_init(record.data(), record_size);
    uv_fs_write(loop, &request, descriptor, &bytes, 1, -1, [](uv_fs_t* done) {
      uv_fs_req_cleanup(done);
      static_cast<UvAppender*>(done->data)->append();
    });
  }

  uv_loop_t* loop;
  int descriptor;
  std::int64_t left;
  uv_fs_t request{};
  std::array<char, record_size> record{};
};

template <std::int64_t InFlight>
void append_libuv(State& state) {
  peers::UvLoop loop;
  const tl::lab::ScratchFile scratch("");
  const tl::detail::Descriptor file(open(scratch.path().c_str(), O_WRONLY | O_APPEND));
  measure(state, records, [&] {
    std::vector<UvAppender> writers(InFlight, {loop.get(), file.get(), records / InFlight});
    for (UvAppender& writer : writers) writer.append();
    loop.run();
    return take_records(scratch);
  });
}

void process_tickloop(State& state) {
  Tickloop subject;
  measure(state, processes, [&] {
    std::int64_t succeeded = 0;
    for (std::int64_t count = 0; count < processes; ++count)
      succeeded +=
          subject.loop
                  .run_until(
                      subject.loop.run_until(tl::start_process(subject.io, {"/bin/true"})).wait())
                  .success()
              ? 1
              : 0;
    return succeeded;
  });
}

void process_libuv(State& state) {
  peers::UvLoop loop;
  std::string program = "/bin/true";
  std::array<char*, 2> arguments{program.data(), nullptr};
  std::array<uv_stdio_container_t, 3> streams{
      {{UV_INHERIT_FD, {.fd = 0}}, {UV_INHERIT_FD, {.fd = 1}}, {UV_INHERIT_FD, {.fd = 2}}}};
  const auto on_exit = [](uv_process_t* ended, std::int64_t code, int signal) {
    *static_cast<std::int64_t*>(ended->data) += code == 0 && signal == 0 ? 1 : 0;
    uv_close(reinterpret_cast<uv_handle_t*>(ended), nullptr);
  };
  const uv_process_options_t options{.exit_cb = on_exit,
                                     .file = program.c_str(),
                                     .args = arguments.data(),
                                     .stdio_count = 3,
                                     .stdio = streams.data()};
  measure(state, processes, [&] {
    std::int64_t succeeded = 0;
    for (std::int64_t count = 0; count < processes; ++count) {
      uv_process_t process{.data = &succeeded};
      uv_spawn(loop.get(), &process, &options);
      loop.run();
    }
    return succeeded;
  });
}

const bool system_added =
    add("append_1/tickloop", append_tickloop<1>) && add("append_1/libuv", append_libuv<1>) &&
    add("append_64/tickloop", append_tickloop<64>) && add("append_64/libuv", append_libuv<64>) &&
    add("process/tickloop", process_tickloop) && add("process/libuv", process_libuv);

}  // namespace

}  // namespace bench
