#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <future>

#include "data/codecs/decode.h"
#include "data/demo/unpack.h"
#include "data/index/indexing.h"
#include "tests/data/image_files.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;

std::vector<int> images_per_class(const ImageFolder& images) {
  std::vector<int> counts(images.class_names().size());
  for (int64_t index = 0; index < images.size(); ++index) ++counts[images.label(index)];
  return counts;
}

TEST_CASE("the demo unpacks once into balanced class folders, even after an interruption") {
  const testing::TemporaryFolder output;
  testing::write_bytes(output / ".train.partial/stale/0000.png");
  auto other_rank = std::async(std::launch::async, unpack_demo, QAT_DEMO_SHEETS, output.path());
  unpack_demo(QAT_DEMO_SHEETS, output.path());
  other_rank.get();
  const ImageFolder train = index_split({output / "train"});
  CHECK(images_per_class(train) == std::vector(10, 400));
  CHECK(images_per_class(index_split({output / "val"}, train.class_names())) ==
        std::vector(10, 100));
  const Image image(ImageReader().read(train.path(0)));
  CHECK(image.extent() == ImageSize{28, 28});

  const fs::file_time_type written = fs::last_write_time(train.path(0));
  unpack_demo(QAT_DEMO_SHEETS, output.path());
  CHECK((fs::last_write_time(train.path(0)) == written));
}

TEST_CASE("a damaged sheet leaves no split behind") {
  const testing::TemporaryFolder folder;
  testing::write_image(folder / "sheets/train/bag.png", Image({28, 28}));
  testing::write_image(folder / "sheets/train/coat.png", Image({28, 27}));
  CHECK_THROWS_WITH(unpack_demo(folder / "sheets", folder / "output"),
                    ContainsSubstring("coat.png: this is not a sheet"));
  CHECK_FALSE(fs::exists(folder / "output/train"));
}

}  // namespace
}  // namespace qat
