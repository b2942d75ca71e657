#include "story.hpp"

#include <nlohmann/json.hpp>

#include "embedded.hpp"

namespace script {

Story::Waiting::Waiting(Story& story, Item item) : story_(story), item_(std::move(item)) {
  repeat();
}

void Story::Waiting::repeat() {
  leave();
  if (story_.loop_ == nullptr) return;
  number_ = story_.items_.size();
  story_.items_.emplace_back(item_, story_.time_ms());
  story_.changes_.push_back({number_});
  is_queued_ = true;
  story_.cut_if_full();
}

void Story::Waiting::leave() noexcept {
  if (std::exchange(is_queued_, false) && story_.loop_ != nullptr)
    story_.changes_.push_back({number_});
}

void Story::Waiting::begin() {
  leave();
  story_.caption_ =
      item_.label + (item_.line != 0 ? ", from line " + std::to_string(item_.line) : "");
  story_.add_line(0);
}

void Story::start(const tl::Loop& loop) {
  loop_ = &loop;
  began_ = loop.now();
  profile_ = to_string(loop.options().profile);
}

double Story::time_ms() const { return tl::Milliseconds(loop_->now() - began_).count(); }

void Story::add_step(std::uint32_t line) {
  steps_.push_back({line, std::string(to_string(loop_->current_source())), time_ms(), caption_,
                    changes_.size()});
}

void Story::add_line(std::uint32_t line) {
  if (loop_ == nullptr) return;
  add_step(line);
  cut_if_full();
}

void Story::add_output(const std::string& text) {
  constexpr std::size_t longest = 1000;
  if (loop_ == nullptr) return;
  changes_.push_back(
      {std::nullopt, text.size() > longest ? text.substr(0, longest) + "…\n" : text});
  cut_if_full();
}

void Story::cut_if_full() {
  if (steps_.size() + 1 < most_steps && changes_.size() < most_changes) return;
  was_cut_ = true;
  end(changes_.size() < most_changes
          ? "The script was cut here, at " + std::to_string(most_steps) + " steps"
          : "The script was cut here, at " + std::to_string(most_changes) +
                " changes to its queues and output");
  on_cut_();
}

void Story::end(std::string how) {
  if (loop_ == nullptr) return;
  caption_ = std::move(how);
  add_step(0);
  steps_.back().phase = "end";
  loop_ = nullptr;
}

std::string Story::page(const std::string& file, const std::string& source) const {
  using Json = nlohmann::json;
  Json story{{"file", file},
             {"source", source},
             {"profile", profile_},
             {"items", Json::array()},
             {"changes", Json::array()}};
  for (const auto& [item, time] : items_) {
    story["items"].push_back({{"queue", item.queue},
                              {"label", item.label},
                              {"line", item.line},
                              {"due", item.delay_ms ? Json(time + *item.delay_ms) : Json()}});
  }
  for (const Change& change : changes_)
    story["changes"].push_back(change.item ? Json(*change.item) : Json(change.output));
  for (const Step& step : steps_) {
    story["steps"].push_back({{"line", step.line},
                              {"phase", step.phase},
                              {"time", step.time_ms},
                              {"caption", step.caption},
                              {"changes", step.changes}});
  }
  // With no "<" in it, nothing can end the element that holds it.
  std::string data;
  for (const char letter : story.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    data += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  constexpr std::string_view slot = "STORY_AS_JSON";
  std::string html(embedded::page_html);
  return html.replace(html.find(slot), slot.size(), data);
}

}  // namespace script
