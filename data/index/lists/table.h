#pragma once

// Finds the header and the rows in a list of images, whatever parts its columns.

#include <filesystem>
#include <functional>
#include <string>

#include "data/index/lists/csv.h"
#include "data/index/lists/text_file.h"

namespace qat {

// Whether a cell names an image that is there.
using ImageTest = std::function<bool(const std::string& cell)>;

class Table {
 public:
  // Throws InputError if `file` is not text.
  Table(std::filesystem::path file, const ImageTest& is_there);
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  [[nodiscard]] const Cells& header() const { return header_; }  // Empty if there is none.
  [[nodiscard]] const Cells& sample() const { return sample_; }  // The first row with an image.

  // Throws InputError for a row whose cells cannot be matched with the header's.
  void for_each_row(const std::function<void(const Cells&, int64_t line)>& visit) const;

 private:
  void find_header(const LineCursor& sample, bool has_image);

  std::filesystem::path file_;
  std::string text_;
  LineCursor rows_;
  char separator_ = 0;  // 0: each line is an image and then whatever follows it.
  Cells header_;
  Cells sample_;
};

}  // namespace qat
