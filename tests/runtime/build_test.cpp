// What a build is: its version, and whether it checks its invariants.
#include "support/fixtures.hpp"

namespace {

TEST(Version, OfTheLibraryIsThatOfItsHeaders) {
  EXPECT_EQ(tl::version(), std::to_string(TICKLOOP_VERSION / 10000) + "." +
                               std::to_string(TICKLOOP_VERSION / 100 % 100) + "." +
                               std::to_string(TICKLOOP_VERSION % 100));
}

#ifdef TICKLOOP_ASSERTIONS
TEST(Assertions, CatchMisuseOfAList) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  using tl::detail::Link;
  tl::detail::List<Link> list;
  Link item;
  EXPECT_DEATH(item.unlink(), "list.hpp:[0-9]+: assertion failed: linked");
  EXPECT_DEATH(list.pop_front(), "assertion failed: !empty");
  list.push_back(item);
  EXPECT_DEATH(list.push_back(item), "assertion failed");
  EXPECT_DEATH(std::destroy_at(&item), "assertion failed: !linked");
  item.unlink();
}
#endif

}  // namespace
