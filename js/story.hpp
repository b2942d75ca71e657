// What `--explain` shows: each line that ran, and what joined or left the queues in between.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <tickloop/loop.hpp>
#include <vector>

namespace script {

namespace tl = tickloop;

class Story {
 public:
  /// A script that needs more is cut. Changes are to the queues and to the output.
  static constexpr std::size_t most_steps = 5000;
  static constexpr std::size_t most_changes = 100'000;
  /// Past this many steps of one callback, a line that it has run before is left out.
  static constexpr std::size_t most_steps_of_a_callback = 300;
  static constexpr std::size_t most_left_out = 200'000;

  struct Item {
    std::string queue;
    std::string label;
    std::uint32_t line = 0;
    /// For a timer.
    std::optional<double> delay_ms;
  };

  /// `on_cut` must end the script.
  explicit Story(std::function<void()> on_cut) : on_cut_(std::move(on_cut)) {}

  /// Nothing is recorded before this, or after `end`.
  void start(const tl::Loop& loop);
  /// Puts an item at the back of its queue, and returns its number.
  std::size_t show(Item item);
  /// The same for a copy, as of a timer that is set again.
  std::size_t show_again(std::size_t item);
  void hide(std::size_t item);
  /// The item leaves its queue, and is what runs from now on.
  void begin(std::size_t item);
  /// `resumes` means that an `await` on the line goes on.
  void add_line(std::uint32_t line, bool resumes);
  void add_output(const std::string& text, bool is_error);
  void add_error(std::uint32_t line, std::string text);
  void end(std::string how);
  [[nodiscard]] bool was_cut() const noexcept { return was_cut_; }

  /// One HTML page that needs nothing else.
  [[nodiscard]] std::string page(const std::string& file, const std::string& source) const;

 private:
  struct Shown : Item {
    /// When it was queued, and by which item.
    double time_ms = 0;
    std::optional<std::size_t> parent;
    bool is_queued = true;
  };

  struct Step {
    std::uint32_t line;
    std::string source;
    double time_ms;
    /// Empty for the main script.
    std::optional<std::size_t> running;
    /// Of the changes, how many came before.
    std::size_t changes;
    /// Of an error that nothing caught.
    std::string error;
  };

  /// An item joins its queue or leaves it, or else there is output.
  struct Change {
    std::optional<std::size_t> item;
    std::string output;
    bool is_error = false;
  };

  [[nodiscard]] double time_ms() const;
  void add_step(std::uint32_t line);
  void cut_if_full();

  std::function<void()> on_cut_;
  const tl::Loop* loop_ = nullptr;
  tl::TimePoint began_;
  std::string profile_;
  std::string ending_;
  std::optional<std::size_t> running_;
  std::size_t steps_of_callback_ = 0;
  std::set<std::uint32_t> lines_of_callback_;
  std::size_t left_out_ = 0;
  std::vector<Shown> items_;
  std::vector<Change> changes_;
  std::vector<Step> steps_;
  bool was_cut_ = false;
};

}  // namespace script
