#include "data/index/image_folder.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/digest.h"
#include "core/base/error.h"
#include "data/index/indexing.h"
#include "tests/data/image_files.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using testing::entries;
using testing::Names;
using testing::touch;

TEST_CASE("classes and images are in torchvision's order") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"é/1.png", "a-b/1.png", "a/deep/0.png", "a/2.png", "a/10.JPEG", "Z/x y.Png"});
  const ImageFolder images = index_split({root.path()});
  CHECK(images.class_names() == Names{"Z", "a", "a-b", "é"});
  CHECK(entries(images, root.path()) == Names{"0 Z/x y.Png", "1 a/10.JPEG", "1 a/2.png",
                                              "1 a/deep/0.png", "2 a-b/1.png", "3 é/1.png"});
}

TEST_CASE("hidden files and files that are no images are passed over") {
  const testing::TemporaryFolder root;
  touch(root.path(),
        {"cat/1.jpg", "cat/._1.jpg", "cat/Thumbs.db", "cat/jpg", "cat/.old/2.jpg",
         ".ipynb_checkpoints/3.jpg", "__MACOSX/cat/1.jpg", "cat/@eaDir/1.jpg/thumb.jpg"});
  const ImageFolder images = index_split({root.path()});
  CHECK(entries(images, root.path()) == Names{"0 cat/1.jpg"});
  CHECK(account_for_left_out(images, BadImages::kStop).empty());
}

TEST_CASE("pictures that cannot be used are counted, and change no digest") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"cat/1.jpg"});
  const std::string digest = index_split({root.path()}).digest();
  touch(root.path(), {"2.jpg", "3.dng", "cat/4.NEF", "cat/deep/5.jxl", "cat/6.CR2"});
  testing::write_bytes(root / "cat/7", std::string("II*\0", 4) + "a raw file");
  const ImageFolder images = index_split({root.path()});
  CHECK(images.digest() == digest);
  CHECK_THROWS_WITH(account_for_left_out(images, BadImages::kStop),
                    ContainsSubstring("2.jpg: it lies beside the class folders") &&
                        ContainsSubstring("data.bad_images: skip"));
  CHECK_THAT(account_for_left_out(images, BadImages::kSkip), ContainsSubstring("left out: 6"));

  touch(root.path(), {"phone/dog/1.dng"});
  CHECK_THROWS_WITH(index_split({root / "phone"}), ContainsSubstring("1.dng: this kind of file"));
}

TEST_CASE("an image without its extension is known by its content") {
  const testing::TemporaryFolder root;
  for (const char* name : {"0001", "2.jfif", "3.jpg:large", "3.jpg.bak"}) {
    testing::write_bytes(root / "cat" / name, "\xff\xd8\xff\xe0 and so forth");
  }
  testing::write_bytes(root / "cat/README", "BMW photos, by colour");
  CHECK(entries(index_split({root.path()}), root.path()) ==
        Names{"0 cat/0001", "0 cat/2.jfif", "0 cat/3.jpg:large"});
}

TEST_CASE("links are followed, but not in circles") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"store/1.jpg", "train/cat/2.jpg"});
  fs::create_directory_symlink(root / "store", root / "train/dog");
  fs::create_symlink(root / "store/1.jpg", root / "train/cat/3.jpg");
  fs::create_directory_symlink(".", root / "train/cat/self");
  fs::create_directory_symlink("..", root / "train/cat/up");
  CHECK(entries(index_split({root / "train"}), root / "train") ==
        Names{"0 cat/2.jpg", "0 cat/3.jpg", "1 dog/1.jpg"});

  fs::remove_all(root / "store");
  CHECK_THROWS_WITH(index_split({root / "train"}),
                    ContainsSubstring("train/dog: cannot follow this link"));
}

TEST_CASE("a split that lacks classes keeps the labels of the others") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"dog/1.jpg", "fox/1.jpg", "notes/readme.txt"});
  const Names classes = {"cat", "fox", "dog"};
  const ImageFolder images = index_split({root.path()}, classes);
  CHECK(images.class_names() == classes);
  CHECK(entries(images, root.path()) == Names{"2 dog/1.jpg", "1 fox/1.jpg"});
  CHECK_THROWS_WITH(index_split({root.path()}, {"cat", "dog"}),
                    ContainsSubstring("'fox' is not one of the 2 training classes (cat, dog)"));
}

TEST_CASE("a folder that is no split is refused with the cause") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"flat/1.jpg", "gap/cat/1.jpg", "gap/dog/1.txt", "bare/cat/1.txt"});
  fs::create_directory(root / "empty");
  CHECK_THROWS_AS(index_split({root / "none"}), InputError);
  CHECK_THROWS_WITH(index_split({root / "none"}), ContainsSubstring("none: there is no such"));
  CHECK_THROWS_WITH(index_split({root / "empty"}), ContainsSubstring("has no images"));
  CHECK_THROWS_WITH(index_split({root / "flat"}), ContainsSubstring("not in class folders"));
  CHECK_THROWS_WITH(index_split({root / "flat/1.jpg"}), ContainsSubstring("this is a file"));
  CHECK_THROWS_WITH(index_split({root / "gap"}), ContainsSubstring("dog: this class folder"));
  CHECK_THROWS_WITH(index_split({root / "bare"}, {"cat"}), ContainsSubstring("has no images"));
}

TEST_CASE("the digest follows names and labels, not the root") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"here/cat/1.jpg", "there/cat/1.jpg", "renamed/cat/2.jpg"});
  const std::string digest = index_split({root / "here"}).digest();
  // Checkpoints hold it.
  CHECK(digest == Digest().add("cat/1.jpg").add(std::string(4, '\0')).hex());
  CHECK(index_split({root / "there/"}).digest() == digest);
  CHECK(index_split({root / "renamed"}).digest() != digest);
  CHECK(index_split({root / "here"}, {"ant", "cat"}).digest() != digest);
}

TEST_CASE("validation takes a data set's root or one split") {
  const testing::TemporaryFolder root;
  touch(root.path(), {"val/cat/1.jpg"});
  CHECK(split_to_evaluate(root.path(), "").images == root / "val");
  CHECK(split_to_evaluate(root / "val", "").images == root / "val");
}

}  // namespace
}  // namespace qat
