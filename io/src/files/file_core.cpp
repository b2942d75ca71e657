#include "files/file_core.hpp"

#include "files/paths.hpp"

namespace tickloop::detail {
namespace {

const char* name_of(FileStep step, const FileChange& change) {
  if (step != FileStep::change) return step == FileStep::sync ? "sync" : "close";
  constexpr std::array names{"write_at", "append", "truncate"};
  return names.at(static_cast<std::size_t>(change.kind));
}

}  // namespace

/// One entry in the path's `Turnstile`, shared by consecutive changes and syncs of this file that
/// have no other operation on the path between them.
class FileCore::Turn final : public Gated {
 public:
  Turn(FileCore& file, Use purpose) noexcept : use(purpose), place(purpose), file_(file) {
    place.enter(file.paths_order, *this);
    remove_prerequisite();
  }
  ~Turn() { file_.look_again(); }

  const Use use;
  Turnstile::Entry place;

 private:
  void on_free_to_start() noexcept override { file_.look_again(); }

  FileCore& file_;
};

/// A change, a sync or a close. No scope owns it.
class FileCore::Request final : public PendingWait, public LinkFor<FileCore>, public OnLoopHeap {
 public:
  Request(FileCore& file, FileStep kind, FileChange&& what, PromiseState& result,
          const std::stop_token& stop, Site origin)
      : PendingWait(origin),
        step(kind),
        change(std::move(what)),
        turn(file.latest_turn(step == FileStep::change && change.kind != FileChange::Kind::append
                                  ? Use::overwrite
                                  : Use::change)),
        has_token(stop.stop_possible()),
        file_(file),
        cost_(change.bytes.size()) {
    file.queued_.push_back(*this);
    file.queued_bytes_ += cost_;
    begin_wait(&result, Role::unowned, stop);
  }
  ~Request() override {
    LinkFor<FileCore>::unlink();
    file_.queued_bytes_ -= cost_;
  }

  using PendingWait::stop_listening;

  /// Settles the promise and deletes the request. `reason` is null for success.
  void settle(const std::exception_ptr& reason) noexcept {
    if (reason && file_.writes_ != nullptr && has_lost_its_handler(*promise(), reason))
      file_.unheard_.add(text_of(reason));
    if (reason) return fail(reason);
    static_cast<StateOf<void>*>(promise())->fulfil();
    delete this;
  }

  std::uint64_t size_after(std::uint64_t size) const noexcept {
    if (step != FileStep::change) return size;
    if (change.kind == FileChange::Kind::append) return size + cost_;
    if (change.kind == FileChange::Kind::truncate) return change.offset;
    return cost_ != 0 ? std::max(size, change.offset + cost_) : size;
  }

  std::string describe() const override {
    return describe_file_operation(name_of(step, change), file_.path);
  }

  const FileStep step;
  FileChange change;
  const std::shared_ptr<Turn> turn;
  const bool has_token;

 private:
  FileCore& file_;
  std::size_t cost_;
};

FileCore::FileCore(std::filesystem::path file_path, const FileInfo& file_info,
                   OpenOptions open_options, std::shared_ptr<Turnstile> order, Writes* writes,
                   Site site)
    : path(std::move(file_path)),
      info(file_info),
      options(open_options),
      paths_order(std::move(order)),
      writes_(writes) {
  attach(site, false);
}

FileCore::~FileCore() = default;

File file_handle(FileCore* core) {
  return Access::make<File>(std::shared_ptr<FileCore>(core, [](FileCore* last) {
    if (!last->out_of_reach("a File")) delete last;
  }));
}

std::string FileCore::describe() const { return describe_file_operation("changes to", path); }

void FileCore::on_loop_destroyed() noexcept {
  const std::shared_ptr<FileCore> keep = std::move(self_);
  for (List<Request, FileCore>* list : {&in_batch_, &queued_}) {
    while (!list->empty()) list->front().cancel();
  }
  const std::shared_ptr<FileCore> also_keep = std::move(self_while_reading_);
  reads_.cancel_all();
  for (Microtask* step : std::array<Microtask*, 3>{&next_, &finish_, &read_step_})
    step->try_unlink();
  step_result_ = {};
  pending_read_ = {};
  WriteSource::try_unlink();
  detach();
}

bool FileCore::advance_now() noexcept {
  if (step_result_.get() != nullptr && step_result_->settled()) {
    finish_.try_unlink();
    finish_step();
  }
  if (!next_.linked()) return false;
  next_.unlink();
  start_next();
  return true;
}

std::uint64_t FileCore::expected_size() const noexcept {
  std::uint64_t size = size_;
  for (const List<Request, FileCore>* list : {&in_batch_, &queued_})
    list->for_each([&](const Request& request) { size = request.size_after(size); });
  return size;
}

std::optional<std::string> FileCore::read_piece_now(std::uint64_t /*offset*/,
                                                    std::size_t /*length*/) {
  throw os_error(ECANCELED, describe_file_operation("send_file", path));
}

Promise<void> FileCore::change(FileChange change, const std::stop_token& stop, Site site) {
  constexpr std::size_t most_queued = std::size_t{256} << 20;
  const auto refuse = [&](int error, const char* why) {
    const std::exception_ptr reason = failure_of(error, [&] {
      return describe_file_operation(name_of(FileStep::change, change), path) + why;
    });
    if (!change_failure_ && !is_closed_) change_failure_ = reason;
    return refuse_write(reason, site);
  };
  if (is_closed_) return refuse(EBADF, ", which is closed");
  if (!options.writes()) return refuse(EBADF, ", which was opened for reading");
  if (options.append && change.kind == FileChange::Kind::write_at)
    return refuse(EINVAL, ", which was opened to append");
  if (change.offset > largest_offset - change.bytes.size()) return refuse(EFBIG, "");
  if (stream && change.kind != FileChange::Kind::append) return refuse(ESPIPE, "");
  if (const std::size_t queued = stream ? stream->queued_bytes() : queued_bytes_;
      queued != 0 && queued + change.bytes.size() > most_queued)
    return refuse(ENOBUFS, ", behind 256 MiB that are queued");
  if (stream) return stream->write(std::move(change.bytes), stop, site);
  pending_is_stale_ = true;
  const std::shared_ptr<Turn> keeps_its_place = last_turn_.lock();
  if (!stop.stop_possible()) join_last_append(change);
  return add(FileStep::change, std::move(change), stop, site);
}

// A request takes far more memory than a short line, so a queued append that nobody waits for is
// merged into `change`.
void FileCore::join_last_append(FileChange& change) {
  constexpr std::size_t most_joined = 65'536;
  if (queued_.empty() || change.kind != FileChange::Kind::append) return;
  Request& last = queued_.back();
  if (last.step != FileStep::change || last.change.kind != change.kind || last.has_token ||
      last.promise()->has_handles() || !last.turn->place.is_last() ||
      last.change.bytes.size() + change.bytes.size() > most_joined)
    return;
  change.bytes = std::move(last.change.bytes.append(change.bytes));
  last.settle(nullptr);
}

Promise<void> FileCore::sync(const std::stop_token& stop, Site site) {
  if (is_closed_)
    return fail_later<void>(
        failure_of(EBADF, [this] { return describe_file_operation("sync", path); }), site);
  if (stream && change_failure_)
    return fail_later<void>(std::exchange(change_failure_, nullptr), site);
  if (stream) return stream->drain(stop, site);
  return add(FileStep::sync, {}, stop, site);
}

Promise<void> FileCore::add(FileStep step, FileChange change, const std::stop_token& stop,
                            Site site) {
  if (stop.stop_requested() || !attached())
    return cancelled_wait<void>(
        [&] { return describe_file_operation(name_of(step, change), path); });
  auto promise = new_promise<void>();
  new Request(*this, step, std::move(change), Access::state(promise), stop, site);
  if (!self_) self_ = shared_from_this();
  set_site(next_.site = finish_.site = site);
  set_referenced(true);
  if (writes_ != nullptr && !WriteSource::linked()) writes_->sources.push_back(*this);
  look_again();
  return promise;
}

std::shared_ptr<FileCore::Turn> FileCore::latest_turn(Use use) {
  std::shared_ptr<Turn> turn = last_turn_.lock();
  if (!turn || !turn->place.is_last() || turn->use < use)
    last_turn_ = turn = std::make_shared<Turn>(*this, use);
  return turn;
}

void FileCore::look_again() noexcept {
  if (step_ == FileStep::none) after_checkpoint(next_);
}

void FileCore::start_next() noexcept {
  // Cancelling a request below can queue another call, which then finds a step in progress.
  if (step_ != FileStep::none) return;
  const EnteredOwner unowned(loop_owner());
  const std::shared_ptr<FileCore> keep = std::move(self_);
  while (!queued_.empty() && queued_.front().stop_requested()) queued_.front().cancel();
  const bool syncs = !in_batch_.empty();
  set_referenced(syncs || !queued_.empty());
  if (!referenced()) {
    WriteSource::try_unlink();
    return release_if_done();
  }
  self_ = keep;
  if (!syncs && queued_.front().turn->is_held_back()) return;
  try {
    if (!syncs) start_batch();
    if (step_result_.get() == nullptr) start_syncs();
  } catch (...) {
    syncs ? finish_syncs(std::current_exception()) : finish_batch({}, std::current_exception());
  }
}

void FileCore::wait_for_step(PromiseState& result) noexcept {
  step_result_ = Handle<PromiseState>(&result);
  result.attach(finish_);
}

void FileCore::finish_step() noexcept {
  const Handle<PromiseState> result = std::move(step_result_);
  if (step_ != FileStep::change) return finish_syncs(sync_failure_ = result->reason());
  auto& batch = static_cast<StateOf<Applied>&>(*result);
  finish_batch(batch.fulfilled() ? batch.take() : Applied(), batch.reason());
}

// A sync does not end the batch, since it is harmless for it to cover later changes too.
void FileCore::start_batch() {
  constexpr std::size_t most_changes = 4096;
  step_ = FileStep::change;
  std::vector<FileChange> changes;
  while (!queued_.empty() && !queued_.front().turn->is_held_back() &&
         changes.size() < most_changes) {
    Request& request = queued_.front();
    // The caller has checked the first request. Another thread may have stopped it since, but the
    // batch must not be empty.
    if (!in_batch_.empty() && request.stop_requested()) {
      request.cancel();
      continue;
    }
    in_batch_.push_back(queued_.pop_front());
    if (request.step != FileStep::change) continue;
    request.stop_listening();
    changes.push_back(std::move(request.change));
  }
  if (!changes.empty()) wait_for_step(Access::state(apply(std::move(changes), site())));
}

void FileCore::finish_batch(Applied applied, const std::exception_ptr& reason) noexcept {
  std::exception_ptr failure = reason;
  if (failure || applied.error != 0) in_batch_.splice(queued_);
  in_batch_.for_each([&](Request& request) {
    if (request.step != FileStep::change) return;
    if (applied.count != 0) {
      --applied.count;
      size_ = request.size_after(size_);
      return request.settle(nullptr);
    }
    if (!failure) {
      failure = failure_of(applied.error, [&] {
        return request.describe() +
               (applied.error == ESTALE ? ", which has been replaced since it was opened" : "");
      });
      if (Losses* losses = unheard_losses()) losses->add(text_of(failure));
    }
    request.settle(change_failure_ = failure);
  });
  end_step(failure);
}

void FileCore::start_syncs() {
  step_ = in_batch_.front().step;
  if (step_ == FileStep::sync && (sync_failure_ || change_failure_))
    return finish_syncs(sync_failure_ ? sync_failure_ : std::exchange(change_failure_, nullptr));
  // Reads need not wait for the sync, unless more changes of this `Turn` are queued before them.
  Turn& turn = *in_batch_.front().turn;
  if (queued_.empty() || queued_.front().turn.get() != &turn) turn.place.let_readers_pass();
  wait_for_step(Access::state(step_ == FileStep::sync ? start_sync(site())
                                                      : start_close(pins_ == 0, site())));
}

void FileCore::finish_syncs(const std::exception_ptr& reason) noexcept {
  const std::exception_ptr outcome =
      step_ == FileStep::close && failure_since_close_ ? failure_since_close_ : reason;
  // A close that follows a sync takes a step of its own.
  while (!in_batch_.empty() && in_batch_.front().step == step_) in_batch_.front().settle(outcome);
  release_if_done();
  end_step(reason);
}

void FileCore::end_step(const std::exception_ptr& failure) noexcept {
  if (is_closed_ && !failure_since_close_) failure_since_close_ = failure;
  if (step_ == FileStep::close) failure_since_close_ = nullptr;
  unheard_.report();
  step_ = FileStep::none;
  after_checkpoint(next_);
}

void FileCore::unpin() noexcept {
  --pins_;
  release_if_done();
}

void FileCore::release_if_done() noexcept {
  if (is_closed_ && pins_ == 0 && queued_.empty() && in_batch_.empty()) release();
}

}  // namespace tickloop::detail
