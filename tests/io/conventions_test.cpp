// The guide's rules for every call: bad arguments, `close`, and which constructors are public.
#include "each_network.hpp"
#include "support/descriptors.hpp"

namespace {

using std::errc;

/// The message of the `std::invalid_argument` that `promise` rejects with.
template <class P>
std::string complaint_of(tl::Loop& loop, P promise) {
  try {
    loop.run_until(std::move(promise));
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
  return "it was fulfilled";
}

FOR_EACH_NETWORK(BadArguments);

TEST_P(BadArguments, RejectAReadAndLeaveTheStreamUsable) {
  far.write("line\n");
  EXPECT_THAT(complaint_of(loop, near.read(0)), HasSubstr("0 bytes"));
  EXPECT_THAT(complaint_of(loop, near.read_into({})), HasSubstr("0 bytes"));
  EXPECT_THAT(complaint_of(loop, near.read_until("\n", 0)), HasSubstr("0 bytes"));
  EXPECT_THAT(complaint_of(loop, near.read_until("")), HasSubstr("needs a delimiter"));
  EXPECT_EQ(loop.run_until(near.read_until("\n")), "line\n");
}

TEST(BadArgument, RejectsFromEveryOtherCallThatReturnsAPromise) {
  tl::Loop loop;
  tl::Io io(loop);
  tl::SimulatedNetwork network(io);
  tl::Host& host = network.add_host("app");
  const tl::File file = loop.run_until(io.open("/proc/self/comm"));
  EXPECT_THAT(complaint_of(loop, file.read(0)), HasSubstr("0 bytes"));
  EXPECT_THAT(complaint_of(loop, io.read_chunks("/proc/self/comm", [](std::string_view) {},
                                                {.chunk_bytes = 0})),
              HasSubstr("chunk_bytes"));
  EXPECT_THAT(complaint_of(loop, tl::start_process(io, {})), HasSubstr("name of a program"));
  const tl::ProcessOptions bad_variable{.environment = {{"A=B", "C"}}};
  EXPECT_THAT(complaint_of(loop, tl::start_process(io, {"true"}, bad_variable)), HasSubstr("A=B"));
  EXPECT_THAT(complaint_of(loop, network.fetch("nobody", "app", "")), HasSubstr("nobody"));
  EXPECT_THAT(complaint_of(loop, network.fetch("app", "app", "", {.timeout = 0s})),
              HasSubstr("timeout"));
  EXPECT_THAT(complaint_of(loop, host.http_client().fetch("ftp://app/")), HasSubstr("ftp://app/"));
  EXPECT_THAT(complaint_of(loop, tl::inject_faults(network, {.length = 0s})), HasSubstr("length"));
  EXPECT_THAT(complaint_of(loop, tl::Channel<int>(1).receive_batch(0)), HasSubstr("room"));
  EXPECT_THAT(complaint_of(loop, tl::with_scope([](tl::Scope&) {}, {.limit = 0})),
              HasSubstr("limit"));
}

TEST(Close, GivesASignalBackAndCancelsItsWaits) {
  tl::Loop loop;
  tl::Io io(loop);
  const auto previous = signal(SIGUSR2, SIG_IGN);
  const tl::Signals signals(io, {SIGUSR2});
  const auto pending = signals.next();
  signals.close();
  signals.close();
  EXPECT_EQ(signal(SIGUSR2, previous), SIG_IGN);
  EXPECT_EQ(failure_of(loop, pending).code(), errc::operation_canceled);
  EXPECT_EQ(failure_of(loop, signals.next()).code(), errc::operation_canceled);
  signals.next().then([] {});
  EXPECT_NO_THROW(loop.run());
}

TEST(Close, FreesTheDescriptorOfAFileThatStillHasHandles) {
  const TemporaryFolder folder;
  tl::Loop loop;
  tl::Io io(loop);
  loop.run_until(io.write_file(folder.path() / "file", "old"));
  const long before = open_descriptors();
  const tl::File file = loop.run_until(io.open(folder.path() / "file", {.append = true}));
  EXPECT_EQ(open_descriptors(), before + 1);
  file.append("new");
  loop.run_until(file.close());
  EXPECT_EQ(open_descriptors(), before);
  EXPECT_EQ(content_of(folder.path() / "file"), "oldnew");
}

TEST(JobArguments, AGenericJobIsGivenOnlyWhatWasPassed) {
  tl::Loop loop;
  tl::Io io(loop);
  const std::stop_source source;
  const auto takes_token = [](const auto& token) { return token.stop_possible(); };
  const auto takes_priority = [](auto priority) { return priority == tl::Priority::background; };
  EXPECT_TRUE(loop.run_until(io.blocking(takes_token, source.get_token())));
  EXPECT_TRUE(loop.run_until(io.offload(takes_token, source.get_token())));
  EXPECT_TRUE(loop.run_until(io.blocking(takes_priority, tl::Priority::background)));
  EXPECT_TRUE(loop.run_until(io.offload(takes_priority, tl::Priority::background)));
}

static_assert(!std::is_constructible_v<tl::File, tl::detail::Access, std::nullptr_t>);
static_assert(!std::is_constructible_v<tl::File, std::nullptr_t>);
static_assert(!std::is_constructible_v<tl::HttpClient, std::nullptr_t>);

}  // namespace
