#include "sources/sequencer.hpp"

#include <bit>

#include "inbox/post_persistently.hpp"

namespace tickloop::detail {
namespace {

constexpr Duration look_interval = std::chrono::milliseconds(1);

}  // namespace

void Sequencer::add(Operation& operation) {
  leftovers_.reserve(std::bit_ceil(leftovers_.size() + out_.size() + 1));
  operation.place_in_sequencer_ = out_.size();
  out_.push_back(&operation);
}

void Sequencer::remove(Operation& operation) noexcept {
  const std::size_t place = operation.place_in_sequencer_;
  if (place >= out_.size() || out_[place] != &operation) return;
  out_[place] = out_.back();
  out_[place]->place_in_sequencer_ = place;
  out_.pop_back();
  if (drawn_ == &operation) drawn_ = nullptr;
  // It is being given up, and whoever does that still uses it.
  if (auto found = arrived_.extract(&operation)) leftovers_.push_back(std::move(found.mapped()));
}

void Sequencer::set_aside(std::unique_ptr<Operation> operation) {
  arrived_[operation.get()] = std::move(operation);
}

// The job that was drawn may be waiting for what the loop would do about another.
bool Sequencer::passed_over() noexcept {
  constexpr Duration patience = std::chrono::seconds(10);
  if (std::chrono::steady_clock::now() - drawn_at_ > patience) drawn_->mark_waiting_outside();
  return drawn_->waits_outside();
}

void Sequencer::take_arrivals() {
  for (Inbox& completions = core_.mailbox->completions; completions.has_task();)
    completions.take().run();
  while (!leftovers_.empty()) {
    const std::unique_ptr<Operation> last = std::move(leftovers_.back());
    leftovers_.pop_back();
  }
}

bool Sequencer::queue_next() {
  take_arrivals();
  if (out_.empty()) return false;
  if (drawn_ == nullptr) {
    drawn_ = out_[core_.replay.scheduler_random.below(out_.size())];
    drawn_at_ = std::chrono::steady_clock::now();
  }
  auto next = arrived_.find(drawn_);
  if (next == arrived_.end() && passed_over()) next = arrived_.begin();
  if (next == arrived_.end()) return false;

  Operation& operation = *next->first;
  core_.replay.digest.add(operation.place_in_sequencer_);
  auto finish = [owned = std::move(next->second)] { owned->finish_on_loop(); };
  until_memory_allows(
      [&] { core_.queues.push(Source::io, TaskInit(std::move(finish)), operation.site()); });
  arrived_.erase(next);
  remove(operation);
  return true;
}

void Sequencer::wait_for_next() {
  while (!queue_next() && drawn_ != nullptr && !drawn_->waits_outside()) {
    core_.mailbox->parker.park([this] { return core_.mailbox->completions.has_task(); },
                               [] { return std::chrono::steady_clock::now() + look_interval; });
  }
  // Another is drawn next time, so that one which waits outside holds up no others.
  drawn_ = nullptr;
}

TimePoint Sequencer::next_look() const noexcept {
  return arrived_.empty() ? never : std::chrono::steady_clock::now() + look_interval;
}

}  // namespace tickloop::detail
