// What `write_file` keeps, where it writes in place, and the order of operations on one path.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#include "support/fixtures.hpp"

namespace {

class WriteFile : public testing::Test {
 protected:
  std::string read(const std::filesystem::path& file) { return loop.run_until(io.read_file(file)); }
  void write(const std::filesystem::path& file, const std::string& text) {
    loop.run_until(io.write_file(file, text));
  }

  static std::string attribute(const std::filesystem::path& file, const char* name) {
    std::string value(100, '\0');
    value.resize(static_cast<std::size_t>(
        std::max<ssize_t>(getxattr(file.c_str(), name, value.data(), value.size()), 0)));
    return value;
  }

  /// An access list that lets one more user read and write, and the owning group do nothing.
  static bool set_access_list(const std::filesystem::path& file, const char* name) {
    constexpr std::uint32_t no_id = ~0U;
    const std::array<std::uint32_t, 11> list{2,     0x60001, no_id, 0x60002, 54001, 0x4,
                                             no_id, 0x60010, no_id, 0x20,    no_id};
    return setxattr(file.c_str(), name, list.data(), sizeof list, 0) == 0;
  }

  TemporaryFolder folder;
  const std::filesystem::path path = folder.file("file", "old");
  tl::Loop loop;
  tl::Io io{loop};
};

TEST_F(WriteFile, OperationsOnOnePathTakeEffectInTheOrderOfTheCalls) {
  tl::Io other(loop);
  std::vector<tl::Promise<std::string>> reads;
  std::vector<std::string> expected;
  for (int round = 0; round < 30; ++round) {
    io.write_file(folder.path() / "." / "file", std::string(100'000, 'x'));
    const std::stop_source source;
    io.write_file(path, "cancelled", source.get_token()).catch_error([] {});
    source.request_stop();
    other.write_file(std::filesystem::relative(path), expected.emplace_back(std::to_string(round)));
    reads.push_back(io.read_file(path));
  }
  EXPECT_EQ(loop.run_until(tl::all(reads)), expected);
}

TEST_F(WriteFile, AWriteDoesNotWaitForAReadOfThePipeThatItFeeds) {
  const auto pipe = folder.pipe("pipe");
  const std::string text(1'000'000, 'x');
  const auto reading = io.read_file(pipe);
  loop.run_until(io.write_file(pipe, text));
  EXPECT_TRUE(loop.run_until(reading) == text);
}

TEST_F(WriteFile, KeepsTheAccessListAndTheOtherAttributes) {
  constexpr const char* access = "system.posix_acl_access";
  if (!set_access_list(path, access) || setxattr(path.c_str(), "user.tag", "1", 1, 0) != 0)
    GTEST_SKIP() << "this file system has no attributes";
  const std::string before = attribute(path, access);
  write(path, "new");
  EXPECT_EQ(attribute(path, access), before);
  EXPECT_EQ(attribute(path, "user.tag"), "1");
}

TEST_F(WriteFile, DoesNotGiveAnOldFileItsFoldersDefaultAccessList) {
  if (!set_access_list(folder.path(), "system.posix_acl_default"))
    GTEST_SKIP() << "this file system has no access lists";
  write(path, "new");
  EXPECT_EQ(attribute(path, "system.posix_acl_access"), "");
}

TEST_F(WriteFile, WritesAnOpenDescriptorAtItsOwnOffsetOrIntoItsSocket) {
  const tl::detail::Descriptor file(open(path.c_str(), O_WRONLY | O_TRUNC));
  write("/dev/fd/" + std::to_string(file.get()), "first ");
  EXPECT_EQ(::write(file.get(), "second", 6), 6);
  EXPECT_EQ(read(path), "first second");

  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  write("/proc/self/fd/" + std::to_string(ends[0]), "x");
  char byte = 0;
  EXPECT_EQ(recv(ends[1], &byte, 1, MSG_DONTWAIT), 1);
  for (const int end : ends) close(end);
}

TEST_F(WriteFile, WritesAKernelSettingInPlace) {
  const std::string before = read("/proc/self/comm");
  write("/proc/self/comm", "renamed");
  EXPECT_EQ(read("/proc/self/comm"), "renamed\n");
  write("/proc/self/comm", before.substr(0, before.size() - 1));
}

TEST_F(WriteFile, WritesABindMountInPlace) {
  const auto source = folder.file("source", "a longer text");
  std::jthread([&] {
    if (unshare(CLONE_NEWNS) != 0 ||
        mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount(source.c_str(), path.c_str(), nullptr, MS_BIND, nullptr) != 0)
      GTEST_SKIP() << "this user cannot mount";
    tl::Loop own;
    tl::Io in_namespace(own);
    own.run_until(in_namespace.write_file(path, "new"));
    umount2(path.c_str(), MNT_DETACH);
  }).join();
  if (!IsSkipped()) {
    EXPECT_EQ(read(source), "new");
  }
}

}  // namespace
