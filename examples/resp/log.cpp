#include "log.hpp"

#include <algorithm>
#include <cstring>

namespace resp {
namespace {

constexpr std::string_view signature = "example-resp log 1\n";
constexpr std::size_t chunk = 1 << 20;

struct Header {
  std::uint32_t size;
  std::uint32_t checksum;
};

/// FNV-1a, which is not 0 for a record of no bytes. A crash can leave zeros.
std::uint32_t checksum_of(std::string_view record) {
  std::uint32_t hash = 0x811C9DC5;
  for (const char byte : record) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x01000193;
  return hash;
}

/// Whether `start` is what a crash can leave of the signature.
bool is_torn_signature(std::string_view start) {
  return std::ranges::equal(start, signature.substr(0, start.size()),
                            [](char got, char wanted) { return got == wanted || got == '\0'; });
}

}  // namespace

tl::Promise<std::uint64_t> Log::open(std::function<void(std::string_view)> replay) {
  file_ = co_await files_.open(path_, {.append = true, .create = true});
  const std::string start = co_await file_.read_at(0, signature.size() + 1);
  std::uint64_t dropped = 0;
  if (start.starts_with(signature)) {
    const std::uint64_t whole = co_await read_records(std::move(replay));
    dropped = file_.info().size - whole;
    if (dropped != 0) {
      co_await save_tail(whole);
      co_await cut_tail(whole);
    }
  } else if (is_torn_signature(start)) {
    co_await file_.truncate(0);
    co_await file_.append(std::string(signature));
  } else {
    throw std::runtime_error(path_.string() + " is not a log of this server's");
  }
  // What was replayed may only have been in the cache of a process that was killed.
  co_await file_.sync();
  co_await sync_name();
  co_return dropped;
}

tl::Promise<std::uint64_t> Log::read_records(std::function<void(std::string_view)> replay) {
  std::uint64_t whole = signature.size();
  for (std::size_t wanted = chunk;;) {
    const std::string bytes = co_await file_.read_at(whole, wanted);
    std::string_view rest = bytes;
    Header header{};
    for (; rest.size() >= sizeof header; rest.remove_prefix(sizeof header + header.size)) {
      std::memcpy(&header, rest.data(), sizeof header);
      if (sizeof header + header.size > file_.info().size - whole) co_return whole;
      const std::string_view record = rest.substr(sizeof header, header.size);
      if (record.size() < header.size) break;
      if (checksum_of(record) != header.checksum) co_return whole;
      replay(record);
      whole += sizeof header + header.size;
    }
    if (bytes.size() < wanted) co_return whole;
    wanted = std::max(chunk, sizeof header + header.size);
  }
}

// A torn tail cannot be told from damage in the middle, behind which there are acknowledged
// records.
tl::Promise<void> Log::save_tail(std::uint64_t from) {
  const tl::File saved =
      co_await files_.open(path_.native() + ".cut", {.append = true, .create = true});
  for (; from < file_.info().size; from += chunk) {
    std::string bytes = co_await file_.read_at(from, chunk);
    co_await saved.append(std::move(bytes));
  }
  co_await saved.sync();
  co_await sync_name();
}

tl::Promise<void> Log::note_failure_of(const tl::Promise<void>& change) {
  const auto note = [this](const std::exception_ptr& error) { failure_.close(error); };
  return watchers_.spawn([&] { return change.catch_error(note); });
}

void Log::append(std::string_view record) {
  if (failure_.closed()) return;
  const Header header{static_cast<std::uint32_t>(record.size()), checksum_of(record)};
  backlog_.emplace_back(reinterpret_cast<const char*>(&header), sizeof header).append(record);
  write_backlog();
}

void Log::write_backlog() {
  constexpr std::size_t most_unwritten = 128 << 20;
  while (!backlog_.empty() && !failure_.closed()) {
    const std::size_t size = backlog_.front().size();
    if (unwritten_bytes_ != 0 && unwritten_bytes_ + size > most_unwritten) return;
    const tl::Promise<void> appended = note_failure_of(file_.append(std::move(backlog_.front())));
    backlog_.pop_front();
    ++records_passed_on_;
    unwritten_bytes_ += size;
    const auto go_on = [this, size] {
      unwritten_bytes_ -= size;
      write_backlog();
    };
    last_append_ = watchers_.spawn([&] { return appended.then(go_on); });
  }
}

tl::Promise<void> Log::sync() {
  const std::uint64_t appended = records_passed_on_ + backlog_.size();
  while (records_passed_on_ < appended && !failure_.closed()) co_await last_append_;
  const tl::Promise<void> synced = note_failure_of(file_.sync());
  co_await synced;
  if (failure_.closed()) co_await failure_.receive();
}

}  // namespace resp
