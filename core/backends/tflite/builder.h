#pragma once

#include <set>

#include "core/backends/tflite/file.h"

namespace qat::tflite {

using Shape = std::vector<int64_t>;

inline Shape nhwc(const TensorShape& map) { return {1, map.height, map.width, map.channels}; }

// Appends values and calls to a file. A name that is taken gets a number.
class Builder {
 public:
  Builder();

  // Of floats, or of signed codes that stand for what those of `grid` do.
  ValueId activation(const std::string& name, const Shape& shape, const std::optional<Grid>& grid);
  ValueId constant(const std::string& name, const at::Tensor& elements);
  // With zero points of 0, and a scale for all or for each place along `axis`.
  ValueId codes(const std::string& name, const at::Tensor& elements, const at::Tensor& scales,
                int axis = 0, bool two_a_byte = false);
  // The lowest code of another value's grid.
  ValueId lowest_code(const std::string& name, const Grid& grid);
  ValueId integers(const std::string& name, const Shape& elements);

  // Returns `output`.
  ValueId call(Code code, std::vector<ValueId> inputs, ValueId output, OptionsUnion options = {});
  template <class Kind>
  ValueId call(Code code, std::vector<ValueId> inputs, ValueId output, Kind options) {
    OptionsUnion any;
    any.Set(std::move(options));
    return call(code, std::move(inputs), output, std::move(any));
  }

  [[nodiscard]] const ValueT& operator[](ValueId id) const { return value_of(file_, id); }

  FileT finish(std::vector<ValueId> inputs, ValueId output) &&;

 private:
  ValueT& declare(const std::string& name, const Shape& shape, Type type);
  [[nodiscard]] ValueId newest() const;
  [[nodiscard]] int version_of(Code code, const std::vector<ValueId>& inputs, ValueId output) const;

  FileT file_;
  std::set<std::string> names_;
};

}  // namespace qat::tflite
