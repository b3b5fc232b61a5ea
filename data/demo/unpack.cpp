#include "data/demo/unpack.h"

#include <opencv2/imgcodecs.hpp>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/files.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

constexpr int kTileSize = 28;

std::vector<fs::path> sheets_in(const fs::path& folder) {
  std::vector<fs::path> sheets;
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
    if (path.extension() == ".png" && !path.filename().string().starts_with('.')) {
      sheets.push_back(path);
    }
  }
  if (sheets.empty()) {
    throw InputError("{}: there are no contact sheets here. They are in the project's data/demo",
                     folder.string());
  }
  return sheets;
}

void unpack_sheet(const fs::path& path, const fs::path& folder) {
  const cv::Mat sheet = cv::imread(path.string(), cv::IMREAD_GRAYSCALE);
  if (sheet.empty() || sheet.rows % kTileSize != 0 || sheet.cols % kTileSize != 0) {
    throw InputError("{}: this is not a sheet of {} px tiles. Restore it from the repository",
                     path.string(), kTileSize);
  }
  make_folder(folder);
  int count = 0;
  for (int top = 0; top < sheet.rows; top += kTileSize) {
    for (int left = 0; left < sheet.cols; left += kTileSize) {
      const fs::path file = folder / fmt::format("{:04}.png", count++);
      if (!cv::imwrite(file.string(), sheet(cv::Rect(left, top, kTileSize, kTileSize)))) {
        throw RunError("{}: cannot write. Check that the disk has space", file.string());
      }
    }
  }
}

}  // namespace

void unpack_demo(const fs::path& sheets, const fs::path& output) {
  for (const char* split : {"train", "val"}) {
    if (fs::exists(output / split)) continue;
    const std::vector<fs::path> paths = sheets_in(sheets / split);
    make_folder(output);
    // The ranks of a launcher all come here at once, and all but one wait.
    const FileDescriptor lock = lock_folder(output, IfLocked::kWait);
    if (fs::exists(output / split)) continue;
    const fs::path partial = output / fmt::format(".{}.partial", split);
    fs::remove_all(partial);
    for (const fs::path& path : paths) unpack_sheet(path, partial / path.stem());
    fs::rename(partial, output / split);
  }
}

}  // namespace qat
