// What `--explain` shows: each line that ran, and what joined or left the queues in between.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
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

  struct Item {
    std::string queue;
    std::string label;
    std::uint32_t line = 0;
    /// For a timer.
    std::optional<double> delay_ms;
  };

  /// Shows an item in its queue until it begins, or is destroyed.
  class Waiting {
   public:
    Waiting(Story& story, Item item);
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting() { leave(); }

    void begin();
    /// Joins the back of its queue again.
    void repeat();

   private:
    void leave() noexcept;

    Story& story_;
    Item item_;
    std::size_t number_ = 0;
    bool is_queued_ = false;
  };

  /// `on_cut` must end the script.
  explicit Story(std::function<void()> on_cut) : on_cut_(std::move(on_cut)) {}

  /// Nothing is recorded before this, or after `end`.
  void start(const tl::Loop& loop);
  void add_line(std::uint32_t line);
  void add_output(const std::string& text);
  void end(std::string how);
  [[nodiscard]] bool was_cut() const noexcept { return was_cut_; }

  /// One HTML page that needs nothing else.
  [[nodiscard]] std::string page(const std::string& file, const std::string& source) const;

 private:
  struct Step {
    std::uint32_t line;
    std::string phase;
    double time_ms;
    /// What is running, or how it all ended.
    std::string caption;
    /// Of the changes, how many came before.
    std::size_t changes;
  };

  /// An item joins its queue or leaves it, or else there is output.
  struct Change {
    std::optional<std::size_t> item;
    std::string output;
  };

  [[nodiscard]] double time_ms() const;
  void add_step(std::uint32_t line);
  void cut_if_full();

  std::function<void()> on_cut_;
  const tl::Loop* loop_ = nullptr;
  tl::TimePoint began_;
  std::string profile_;
  std::string caption_ = "The main script";
  /// Each with the time at which it was queued.
  std::vector<std::pair<Item, double>> items_;
  std::vector<Change> changes_;
  std::vector<Step> steps_;
  bool was_cut_ = false;
};

}  // namespace script
