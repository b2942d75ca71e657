#include <future>
#include <map>

#include "promise/await_text.hpp"
#include "support/fixtures.hpp"

namespace store {

tl::Promise<int> find() {
  co_await tl::yield();
  co_return std::map<int, int>().at(1);
}
constexpr std::uint32_t await_line = __LINE__ + 1;
tl::Promise<int> middle(tl::Promise<int> inner) { co_return co_await inner; }
tl::Promise<int> other(tl::Promise<int> inner) { co_return co_await inner; }
tl::Promise<int> top(tl::Promise<int> inner) {
  tl::label("17");
  co_return co_await inner;
}
tl::Promise<int> translate(tl::Promise<int> inner) {
  try {
    co_return co_await inner;
  } catch (const std::out_of_range&) {
    throw std::runtime_error("not found");
  }
}

tl::Promise<int> nap() {
  co_await tl::sleep_for(1h);
  co_return 0;
}
constexpr std::uint32_t rethrown_line = __LINE__ + 4;
tl::Promise<int> clean_up(tl::Promise<int> inner) {
  std::exception_ptr reason;
  try {
    co_return co_await inner;
  } catch (...) {
    reason = std::current_exception();
  }
  co_await tl::yield();
  std::rethrow_exception(reason);
}

struct Owning {
  std::shared_ptr<int> resource;
};
tl::Promise<int> fail_with(Owning error) {
  co_await tl::yield();
  throw std::move(error);
}

}  // namespace store

namespace {

class Origins : public testing::Test {
 protected:
  std::exception_ptr reason_of(tl::Promise<int> promise) {
    try {
      loop.run_until(std::move(promise));
    } catch (...) {
      return std::current_exception();
    }
    return nullptr;
  }
  static std::string names(const std::exception_ptr& reason) {
    std::string text;
    for (const tl::AwaitStep& step : tl::origin_of(reason)) text += step.name + ";";
    return text;
  }

  tl::Loop loop{simulated()};
};

TEST_F(Origins, ListEachCoroutineAtItsAwaitThroughCombinatorsAndTimeouts) {
  const auto limited = tl::with_timeout([] { return store::middle(store::find()); }, 1s);
  const std::exception_ptr reason = reason_of(store::top(tl::race(limited).finally([] {})));
  EXPECT_THROW(std::rethrow_exception(reason), std::out_of_range);
  ASSERT_EQ(names(reason), "store::top;store::middle;store::find;");
  EXPECT_EQ(tl::origin_of(reason)[0].label, "17");
  EXPECT_EQ(tl::origin_of(reason)[1].site.line(), store::await_line);
  EXPECT_EQ(std::async([&] { return names(reason); }).get(), names(reason));
}

TEST_F(Origins, BeginAtAHandlerAJobOrANewException) {
  tl::Io io(loop);
  const auto fail = []() -> int { throw std::runtime_error("failed"); };
  EXPECT_EQ(names(reason_of(store::top(tl::yield().then(fail)))), "store::top;a handler;");
  EXPECT_EQ(names(reason_of(store::top(io.offload(fail)))), "store::top;offload;");
  EXPECT_EQ(names(reason_of(store::top(store::translate(store::find())))),
            "store::top;store::translate;");
  EXPECT_THAT(tl::origin_of(std::make_exception_ptr(1)), IsEmpty());
  EXPECT_THAT(tl::origin_of(nullptr), IsEmpty());
}

TEST_F(Origins, OfTwoTimeoutsAtOneLineStayApart) {
  const auto never = tl::with_resolvers<int>();
  const auto limited = [&] { return tl::with_timeout(never.promise, 1ms); };
  const std::exception_ptr first = reason_of(store::middle(limited()));
  const std::exception_ptr second = reason_of(store::other(limited()));
  EXPECT_EQ(names(first), "store::middle;");
  EXPECT_EQ(names(second), "store::other;");
}

TEST_F(Origins, OfRequestsThatAreCancelledTogetherStayApart) {
  tl::Scope scope;
  const auto first = tl::settled(scope.spawn([] { return store::middle(store::nap()); }));
  const auto second = tl::settled(scope.spawn([] { return store::other(store::nap()); }));
  scope.cancel();
  EXPECT_EQ(names(loop.run_until(first).reason), "store::middle;store::nap;");
  EXPECT_EQ(names(loop.run_until(second).reason), "store::other;store::nap;");
}

TEST_F(Origins, KeepTheAwaitThatThrewAcrossACleanUp) {
  const std::exception_ptr reason = reason_of(store::clean_up(store::find()));
  EXPECT_EQ(tl::origin_of(reason).at(0).site.line(), store::rethrown_line);
}

TEST_F(Origins, LastAsLongAsTheExceptionAndDoNotKeepItAlive) {
  const auto resource = std::make_shared<int>();
  std::exception_ptr kept = reason_of(store::middle(store::fail_with({resource})));
  for (int count = 0; count < 3000; ++count) {
    ASSERT_EQ(names(reason_of(store::other(store::find()))), "store::other;store::find;");
  }
  EXPECT_EQ(names(kept), "store::middle;store::fail_with;");
  kept = nullptr;
  EXPECT_EQ(resource.use_count(), 1);
}

TEST_F(Origins, AnUnhandledRejectionPrintsItsOwnUnlessThereIsAHook) {
  store::top(store::find());
  testing::internal::CaptureStderr();
  EXPECT_THROW(loop.run(), std::out_of_range);
  loop.on_unhandled_rejection([] {});
  store::other(store::find());
  loop.run();
  EXPECT_THAT(
      testing::internal::GetCapturedStderr(),
      testing::MatchesRegex("tickloop: unhandled rejection \"map::at.*\" from store::top \"17\" "
                            "\\(origin_test.cpp:[0-9]+\\) > store::find \\(:[0-9]+\\)\n"));
}

TEST_F(Origins, ARejectionThatMetNoCoroutinePrintsNothing) {
  tl::Promise<void>::resolve().then([] { throw std::out_of_range("from a handler"); });
  testing::internal::CaptureStderr();
  EXPECT_THROW(loop.run(), std::out_of_range);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(FunctionNames, LoseTheirTypesAndArguments) {
  const std::map<std::string, std::string> names{
      {"tickloop::Promise<std::vector<int> > Shop<T>::price(int) const [with T = int]",
       "Shop::price"},
      {"tl::Promise<void> (anonymous namespace)::serve(Stream)", "serve"},
      {"const char* {anonymous}::name()", "name"},
      {"main()::<lambda()>", "lambda in main"},
      {"auto main()::(anonymous class)::operator()() const", "lambda in main"},
      {"serve(int)::{lambda(int)#1}::operator()(int) const", "lambda in serve"},
      {"main::{lambda()#1}::operator()() const", "lambda in main"},
      {"main::$_0::operator()() const [clone .resume]", "lambda in main"},
      {"<lambda()>", "lambda"},
      {"Less::operator()(int, int)", "Less::operator()"},
      {"bool operator<(A, A)", "operator<"},
      {"operator new(unsigned long)", "operator new"},
      {"text[abi:cxx11](int)", "text"}};
  for (const auto& [signature, name] : names)
    EXPECT_EQ(tl::detail::short_function_name(signature), name);
}

}  // namespace
