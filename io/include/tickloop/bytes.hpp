// Bytes that any number of streams can send without a copy. Any thread.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace tickloop {

/// Immutable. Copies and slices share the memory, which is freed with the last of them.
class Bytes {
 public:
  Bytes() = default;
  /// Takes over the memory of `text`.
  explicit Bytes(std::string text)
      : memory_(std::make_shared<const std::string>(std::move(text))), view_(*memory_) {}
  // There is no move constructor, because it would leave a view of memory that is no longer held.
  Bytes(const Bytes&) = default;
  Bytes& operator=(const Bytes&) = default;

  /// Like `substr`, but without a copy: throws `std::out_of_range` if `offset` is past the end.
  [[nodiscard]] Bytes slice(std::size_t offset, std::size_t length = std::string_view::npos) const {
    Bytes part = *this;
    part.view_ = view_.substr(offset, length);
    return part;
  }

  /// These four are as for a `std::string_view`. The memory lasts as long as any copy or slice.
  [[nodiscard]] std::string_view view() const noexcept { return view_; }
  [[nodiscard]] const char* data() const noexcept { return view_.data(); }
  [[nodiscard]] std::size_t size() const noexcept { return view_.size(); }
  [[nodiscard]] bool empty() const noexcept { return view_.empty(); }

 private:
  std::shared_ptr<const std::string> memory_;
  std::string_view view_;
};

}  // namespace tickloop
