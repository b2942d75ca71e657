#include "support/fixtures.hpp"

namespace {

class ReadFile : public testing::Test {
 protected:
  TemporaryFolder folder;
  tl::Loop loop;
  tl::Io io{loop};
};

TEST_F(ReadFile, GivesEveryByte) {
  std::string bytes(3'000'001, '\0');
  tl::Random random(1);
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  EXPECT_TRUE(loop.run_until(io.read_file(folder.file("bytes", bytes))) == bytes);
  EXPECT_EQ(loop.run_until(io.read_file(folder.file("empty", ""))), "");
}

TEST_F(ReadFile, ErrorsNameTheOperationAndThePath) {
  const std::system_error missing = failure_of(loop, io.read_file("/no/such/file"));
  EXPECT_EQ(missing.code(), std::errc::no_such_file_or_directory);
  EXPECT_THAT(missing.what(), HasSubstr("read_file \"/no/such/file\""));
  EXPECT_EQ(failure_of(loop, io.read_file(folder.path())).code(), std::errc::is_a_directory);
  const std::string with_nul = folder.file("a", "secret").string() + '\0' + ".txt";
  EXPECT_EQ(failure_of(loop, io.read_file(with_nul)).code(), std::errc::invalid_argument);
}

TEST_F(ReadFile, AnEndlessDeviceIsRefusedAtTheLimit) {
  const std::system_error endless = failure_of(loop, io.read_file("/dev/zero"));
  EXPECT_EQ(endless.code(), std::errc::file_too_large);
  EXPECT_THAT(endless.what(), HasSubstr("max_bytes"));
}

TEST_F(ReadFile, TheLimitIsExact) {
  const auto path = folder.file("four", "1234");
  EXPECT_EQ(loop.run_until(io.read_file(path, {.max_bytes = 4})), "1234");
  EXPECT_EQ(failure_of(loop, io.read_file(path, {.max_bytes = 3})).code(),
            std::errc::file_too_large);
}

}  // namespace
