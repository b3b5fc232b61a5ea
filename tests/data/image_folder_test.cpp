#include "data/image_folder.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/error.h"
#include "tests/data/image_files.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using Names = std::vector<std::string>;

void touch(const fs::path& root, const Names& files) {
  for (const std::string& file : files) testing::write_bytes(root / file);
}

// "LABEL RELATIVE_PATH" for each image.
Names entries(const ImageFolder& images, const fs::path& root) {
  Names lines;
  for (int64_t index = 0; index < images.size(); ++index) {
    lines.push_back(fmt::format("{} {}", images.label(index),
                                images.path(index).lexically_relative(root).string()));
  }
  return lines;
}

TEST_CASE("classes and images are in torchvision's order") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"é/1.png", "a-b/1.png", "a/deep/0.png", "a/2.png", "a/10.JPEG", "Z/x y.Png"});
  const ImageFolder images = ImageFolder::scan(root.path());
  CHECK(images.class_names() == Names{"Z", "a", "a-b", "é"});
  CHECK(entries(images, root.path()) == Names{"0 Z/x y.Png", "1 a/10.JPEG", "1 a/2.png",
                                              "1 a/deep/0.png", "2 a-b/1.png", "3 é/1.png"});
}

TEST_CASE("hidden files and files that are no images are passed over") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"cat/1.jpg", "cat/._1.jpg", "cat/Thumbs.db", "cat/jpg", "cat/.old/2.jpg",
                      ".ipynb_checkpoints/3.jpg", "cover.jpg"});
  CHECK(entries(ImageFolder::scan(root.path()), root.path()) == Names{"0 cat/1.jpg"});
}

TEST_CASE("links are followed, but not in circles") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"store/1.jpg", "train/cat/2.jpg"});
  fs::create_directory_symlink(root / "store", root / "train/dog");
  fs::create_symlink(root / "store/1.jpg", root / "train/cat/3.jpg");
  fs::create_directory_symlink(".", root / "train/cat/self");
  fs::create_directory_symlink("..", root / "train/cat/up");
  CHECK(entries(ImageFolder::scan(root / "train"), root / "train") ==
        Names{"0 cat/2.jpg", "0 cat/3.jpg", "1 dog/1.jpg"});

  fs::remove_all(root / "store");
  CHECK_THROWS_WITH(ImageFolder::scan(root / "train"),
                    ContainsSubstring("train/dog: cannot follow this link"));
}

TEST_CASE("a split that lacks classes keeps the labels of the others") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"dog/1.jpg", "fox/1.jpg", "notes/readme.txt"});
  const Names classes = {"cat", "fox", "dog"};
  const ImageFolder images = ImageFolder::scan(root.path(), classes);
  CHECK(images.class_names() == classes);
  CHECK(entries(images, root.path()) == Names{"2 dog/1.jpg", "1 fox/1.jpg"});
  CHECK_THROWS_WITH(ImageFolder::scan(root.path(), {"cat", "dog"}),
                    ContainsSubstring("'fox' is not one of the 2 training classes (cat, dog)"));
}

TEST_CASE("a folder that is no split is refused with the cause") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"flat/1.jpg", "gap/cat/1.jpg", "gap/dog/1.txt", "bare/cat/1.txt"});
  fs::create_directory(root / "empty");
  CHECK_THROWS_AS(ImageFolder::scan(root / "none"), InputError);
  CHECK_THROWS_WITH(ImageFolder::scan(root / "none"), ContainsSubstring("none: there is no such"));
  CHECK_THROWS_WITH(ImageFolder::scan(root / "empty"), ContainsSubstring("has no images"));
  CHECK_THROWS_WITH(ImageFolder::scan(root / "flat"), ContainsSubstring("not in class folders"));
  CHECK_THROWS_WITH(ImageFolder::scan(root / "flat/1.jpg"), ContainsSubstring("this is a file"));
  CHECK_THROWS_WITH(ImageFolder::scan(root / "gap"), ContainsSubstring("dog: this class folder"));
  CHECK_THROWS_WITH(ImageFolder::scan(root / "bare", {"cat"}), ContainsSubstring("has no images"));
}

TEST_CASE("the digest follows names and labels, not the root") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"here/cat/1.jpg", "there/cat/1.jpg", "renamed/cat/2.jpg"});
  const std::string digest = ImageFolder::scan(root / "here").digest();
  CHECK(ImageFolder::scan(root / "there/").digest() == digest);
  CHECK(ImageFolder::scan(root / "renamed").digest() != digest);
  CHECK(ImageFolder::scan(root / "here", {"ant", "cat"}).digest() != digest);
}

TEST_CASE("validation takes a data set's root or one split") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"val/cat/1.jpg"});
  CHECK(validation_folder(root.path()) == root / "val");
  CHECK(validation_folder(root / "val") == root / "val");
}

}  // namespace
}  // namespace qat
