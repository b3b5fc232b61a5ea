#pragma once

// The table of operators. Each is a struct with:
//   kTraits
//   output_shape(inputs)       its shape rule, which throws Misfit. There is at least one input
//   visit_fields(visit)        if it has fields: what model files hold of it
//   parameters(name, inputs)   if it has any
// Members called `weights` and `nonlinearity` give it a weight quantizer, batch norm, a residual
// and an activation. Its forward and backward are in core/ops, in a file of the same name.

#include <variant>

#include "core/graph/nodes/attention.h"
#include "core/graph/nodes/average_pool.h"
#include "core/graph/nodes/channel_select.h"
#include "core/graph/nodes/class_tokens.h"
#include "core/graph/nodes/concat.h"
#include "core/graph/nodes/conv.h"
#include "core/graph/nodes/drop_path.h"
#include "core/graph/nodes/global_average_pool.h"
#include "core/graph/nodes/input.h"
#include "core/graph/nodes/layer_norm.h"
#include "core/graph/nodes/layer_scale.h"
#include "core/graph/nodes/linear.h"
#include "core/graph/nodes/max_pool.h"
#include "core/graph/nodes/multiply.h"
#include "core/graph/nodes/pointwise.h"
#include "core/graph/nodes/positions.h"
#include "core/graph/nodes/prelu.h"
#include "core/graph/nodes/response_norm.h"
#include "core/graph/nodes/token_linear.h"
#include "core/graph/nodes/token_select.h"

namespace qat {

using Op =
    std::variant<op::Input, op::Conv, op::Linear, op::MaxPool, op::GlobalAveragePool,
                 op::AveragePool, op::Pointwise, op::Multiply, op::Concat, op::ChannelSelect,
                 op::PRelu, op::LayerNorm, op::ResponseNorm, op::TokenLinear, op::Attention,
                 op::ClassTokens, op::Positions, op::TokenSelect, op::LayerScale, op::DropPath>;

}  // namespace qat
