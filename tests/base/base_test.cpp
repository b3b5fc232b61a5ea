#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <set>

#include "core/base/digest.h"
#include "core/base/files.h"
#include "core/base/random.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("Random gives SplitMix64's published sequence") {
  Random random(1234567);
  CHECK(random.bits() == 6457827717110365317ULL);
  CHECK(random.bits() == 3203168211198807973ULL);
}

TEST_CASE("a digest notices any flipped bit and any moved boundary") {
  const std::string bytes(21, '\0');
  std::set<std::string> seen = {Digest().add(bytes).hex()};
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string flipped = bytes;
    flipped[bit / 8] = static_cast<char>(1U << (bit % 8));
    CHECK(seen.insert(Digest().add(flipped).hex()).second);
  }
  CHECK(Digest().add("ab").add("c").hex() != Digest().add("a").add("bc").hex());
}

TEST_CASE("an atomic write keeps the bytes that it replaces as the backup") {
  const testing::TemporaryFolder folder;
  for (const char* bytes : {"one", "two", "three"}) {
    write_file_atomically(folder / "file", bytes, folder / "backup");
  }
  CHECK(read_file(folder / "file") == "three");
  CHECK(read_file(folder / "backup") == "two");
}

TEST_CASE("a full disk leaves the old file whole") {
  const testing::TemporaryFolder folder;
  write_file_atomically(folder / "file", "old");
  std::filesystem::create_symlink("/dev/full", folder / "file.partial");
  CHECK_THROWS_WITH(write_file_atomically(folder / "file", "new"),
                    ContainsSubstring("No space left") && ContainsSubstring("free some space"));
  CHECK(read_file(folder / "file") == "old");
}

TEST_CASE("a folder has one holder at a time") {
  const testing::TemporaryFolder folder;
  {
    const FileDescriptor lock = lock_folder(folder.path());
    CHECK_THROWS_AS(lock_folder(folder.path()), InputError);
  }
  CHECK(lock_folder(folder.path()).valid());
}

TEST_CASE("a lock is waited for only if another holds it") {
  const testing::TemporaryFolder folder;
  FileDescriptor first = lock_file(folder / "lock", [] { FAIL("nobody holds it"); });
  const FileDescriptor second = lock_file(folder / "lock", [&] { first = FileDescriptor(); });
  CHECK((!first.valid() && second.valid()));
  CHECK_FALSE(lock_file(folder / "absent/lock", [] {}).valid());
}

}  // namespace
}  // namespace qat
