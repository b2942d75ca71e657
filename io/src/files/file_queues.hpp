// What the file operations of all the `Io`s of one loop wait in. Loop thread only.
#pragma once

#include <memory>

#include "files/reader_slots.hpp"
#include "files/turnstile.hpp"

namespace tickloop::detail {

class FileQueues final : LoopResource {
 public:
  /// Made on first use, and deleted with the loop.
  static FileQueues& of_this_loop();

  PathOrders paths;
  const std::shared_ptr<ReaderSlots> reader_slots = std::make_shared<ReaderSlots>();

 private:
  FileQueues() { attach(Site(), false); }

  std::string describe() const override { return "file operations"; }
  void on_loop_destroyed() noexcept override;
  void on_shutdown() noexcept override {}
};

}  // namespace tickloop::detail
