#include "core/graph/op_parts.h"

#include <utility>

namespace qat {

TensorShape with_epilogue(const TensorShape& result, InputShapes inputs,
                          const Nonlinearity& nonlinearity) {
  require_fit(inputs.size() <= 2, "has too many inputs");
  require_fit(nonlinearity.leak >= 0 && nonlinearity.leak <= 1, "has an impossible slope");
  require_fit(inputs.size() == 1 || (inputs[1] == result && !is_curved(nonlinearity.activation)),
              "adds a layer that does not match it");
  require_fit(!nonlinearity.rescales || is_gelu(nonlinearity.activation),
              "rescales what is no GELU");
  return result;
}

std::vector<Parameter> Weights::parameters(const std::string& layer,
                                           std::vector<int64_t> shape) const {
  using enum Parameter::Role;
  Parameter weights = {layer + ".weight", std::move(shape), kWeights};
  if (!norm) return {std::move(weights), {layer + ".bias", {channels}, kBeta}};
  return {std::move(weights),
          {norm->name + ".weight", {channels}, kGamma, 1},
          {norm->name + ".bias", {channels}, kBeta},
          {norm->name + ".running_mean", {channels}, kRunningMean},
          {norm->name + ".running_var", {channels}, kRunningVariance, 1}};
}

}  // namespace qat
