#include "story.hpp"

#include <nlohmann/json.hpp>

#include "embedded.hpp"

namespace script {

std::size_t Story::show(Item item) {
  if (loop_ == nullptr) return items_.size();
  changes_.push_back({items_.size()});
  items_.push_back({std::move(item), time_ms(), running_});
  cut_if_full();
  return items_.size() - 1;
}

std::size_t Story::show_again(std::size_t item) {
  hide(item);
  return item < items_.size() ? show(Item(items_[item])) : item;
}

void Story::hide(std::size_t item) {
  if (loop_ != nullptr && std::exchange(items_.at(item).is_queued, false))
    changes_.push_back({item});
}

void Story::begin(std::size_t item) {
  if (loop_ == nullptr) return;
  hide(item);
  running_ = item;
  steps_of_callback_ = 0;
  lines_of_callback_.clear();
  add_line(0, false);
}

void Story::start(const tl::Loop& loop) {
  loop_ = &loop;
  began_ = loop.now();
  profile_ = to_string(loop.options().profile);
}

double Story::time_ms() const { return tl::Milliseconds(loop_->now() - began_).count(); }

void Story::add_step(std::uint32_t line) {
  steps_.push_back({line, std::string(to_string(loop_->current_source())), time_ms(), running_,
                    changes_.size()});
}

void Story::add_line(std::uint32_t line, bool resumes) {
  if (loop_ == nullptr) return;
  // Only now is it known what a promise job is for.
  if (line != 0 && running_ && steps_.back().line == 0 &&
      items_[*running_].label == "promise job") {
    Shown& job = items_[*running_];
    if (resumes) job.label = "await";
    if (resumes || job.line == 0) job.line = line;
  }
  const bool is_new = lines_of_callback_.insert(line).second;
  if (++steps_of_callback_ <= most_steps_of_a_callback || is_new) {
    add_step(line);
  } else {
    ++left_out_;
  }
  cut_if_full();
}

void Story::add_output(const std::string& text, bool is_error) {
  if (loop_ == nullptr) return;
  constexpr std::size_t longest = 1000;
  std::size_t size = std::min(text.size(), longest);
  while (size < text.size() && (text[size] & 0xC0) == 0x80) --size;  // It is inside a character.
  changes_.push_back(
      {std::nullopt, size < text.size() ? text.substr(0, size) + "…\n" : text, is_error});
  cut_if_full();
}

void Story::add_error(std::uint32_t line, std::string text) {
  if (loop_ == nullptr) return;
  add_step(line);
  steps_.back().error = std::move(text);
  cut_if_full();
}

void Story::cut_if_full() {
  const auto cut_at = [this](std::size_t count, const char* what) {
    was_cut_ = true;
    end("The script was cut here, at " + std::to_string(count) + what);
    on_cut_();
  };
  if (steps_.size() + 1 >= most_steps) return cut_at(most_steps, " steps");
  if (changes_.size() >= most_changes)
    return cut_at(most_changes, " changes to its queues and output");
  if (left_out_ >= most_left_out) cut_at(most_left_out, " repeated lines");
}

void Story::end(std::string how) {
  if (loop_ == nullptr) return;
  ending_ = std::move(how);
  add_step(0);
  loop_ = nullptr;
}

std::string Story::page(const std::string& file, const std::string& source) const {
  using Json = nlohmann::json;
  Json story{{"file", file},
             {"source", source},
             {"profile", profile_},
             {"ending", ending_},
             {"wasCut", was_cut_},
             {"items", Json::array()},
             {"changes", Json::array()}};
  const auto or_null = [](const auto& value) { return value ? Json(*value) : Json(); };
  for (const Shown& item : items_) {
    story["items"].push_back({{"queue", item.queue},
                              {"label", item.label},
                              {"line", item.line},
                              {"delay", or_null(item.delay_ms)},
                              {"due", item.delay_ms ? Json(item.time_ms + *item.delay_ms) : Json()},
                              {"parent", or_null(item.parent)}});
  }
  for (const Change& change : changes_)
    story["changes"].push_back(change.item
                                   ? Json(*change.item)
                                   : Json{{"text", change.output}, {"isError", change.is_error}});
  for (const Step& step : steps_) {
    story["steps"].push_back({{"line", step.line},
                              {"source", step.source},
                              {"time", step.time_ms},
                              {"running", or_null(step.running)},
                              {"changes", step.changes},
                              {"error", step.error}});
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
