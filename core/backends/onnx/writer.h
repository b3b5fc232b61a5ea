#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/backends/onnx/builder.h"
#include "core/backends/onnx/export.h"

namespace qat {

// One export in progress: what its operators share, and their quantizers in the file's style.
// Values are the names of ONNX tensors.
class OnnxWriter {
 public:
  OnnxWriter(const LoweredModel& model, OnnxStyle style);

  [[nodiscard]] OnnxFile write(const ModelCard& card) &&;

  [[nodiscard]] const LoweredModel& model() const { return model_; }
  [[nodiscard]] const std::string& images() const { return images_; }  // Normalized, and NCHW.
  [[nodiscard]] OnnxBuilder& onnx() { return onnx_; }
  [[nodiscard]] bool is_fusable() const { return style_ == OnnxStyle::kFusableQdq; }
  [[nodiscard]] bool packs_weights() const { return packs_weights_; }
  [[nodiscard]] bool is_qdq() const { return is_fusable() || style_ == OnnxStyle::kQdq; }
  // Whether ONNX Runtime is to run an operator between these grids in an integer kernel.
  [[nodiscard]] bool fuses(std::initializer_list<std::optional<Grid>> grids) const;
  // Whether a node of the trained graph gives a matrix, and not a map.
  [[nodiscard]] bool is_in_head(NodeId id) const { return in_head_[id]; }

  [[nodiscard]] bool is_on_tokens(const LoweredOp& op) const {
    return on_tokens_[&op - model_.ops.data()];
  }

  std::string clip(const std::string& name, const std::string& value, double low, double high,
                   at::ScalarType type = at::kFloat);
  // Rounds onto the grid of `op`. A QDQ file also applies `clamp`.
  std::string quantized(const LoweredOp& op, std::string value,
                        Activation clamp = Activation::kNone);
  // For values that are already on the grid, which a QDQ file has to say again.
  std::string requantized(const std::string& name, const std::string& value,
                          const std::optional<Grid>& grid);
  // Rounds onto `grid`, and reads the codes at another scale.
  std::string rescaled(const std::string& name, const std::string& value, const Grid& grid,
                       float read_scale);
  // The steps behind a quantized value of a QDQ file, as floats.
  std::string steps_of(const std::string& name, const std::string& value);
  // Its lists of tensors, to add to.
  [[nodiscard]] OnnxFile& file() { return file_; }

 private:
  struct Codes {
    std::string values;
    std::string zero_point;
  };

  void declare_images(const ModelCard& card);
  // The output of `op`, which is `value`, from tokens to a map or from a map to tokens.
  std::string in_other_layout(const LoweredOp& op, std::string value);

  // `clips`: the grid has fewer codes than its type. `read_scale` is 0 if it is the grid's own.
  std::string round_trip(const std::string& name, std::string value, const Grid& grid,
                         at::ScalarType type, bool clips, float read_scale = 0);

  const LoweredModel& model_;
  OnnxStyle style_;
  bool packs_weights_ = false;
  OnnxBuilder onnx_{style_ == OnnxStyle::kPlain};
  OnnxFile file_;
  std::string images_ = kOnnxInput;
  std::vector<bool> in_head_;
  std::vector<bool> on_tokens_;
  std::map<std::string, Codes> codes_;  // Behind each dequantized activation.
};

// The ONNX type that holds such codes.
at::ScalarType storage_type(float code_min, float code_max);

// Each of these returns the value that it made.

// All of `op`: its operator, its activation and its quantizer.
std::string write_op(OnnxWriter& writer, const LoweredOp& op, std::vector<std::string> inputs);
// The operator alone, of one that has weights.
std::string write_product(OnnxWriter& writer, const LoweredOp& op, std::string input,
                          const Window& window, int64_t groups);
std::string write_attention(OnnxWriter& writer, const LoweredOp& op, const op::Attention& attention,
                            std::vector<std::string> inputs);
// What follows the operator.
std::string write_output(OnnxWriter& writer, const LoweredOp& op, const std::string& value);

}  // namespace qat
