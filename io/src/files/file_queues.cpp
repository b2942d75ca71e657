#include "files/file_queues.hpp"

namespace tickloop::detail {
namespace {

constinit thread_local FileQueues* this_loops_file_queues = nullptr;

}  // namespace

FileQueues& FileQueues::of_this_loop() {
  if (this_loops_file_queues == nullptr) this_loops_file_queues = new FileQueues;
  return *this_loops_file_queues;
}

void FileQueues::on_loop_destroyed() noexcept {
  delete std::exchange(this_loops_file_queues, nullptr);
}

}  // namespace tickloop::detail
