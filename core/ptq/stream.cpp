#include "core/ptq/stream.h"

#include <ATen/ops/cat.h>

#include <algorithm>
#include <utility>

#include "core/graph/blocks.h"
#include "core/ptq/survey.h"

namespace qat {
namespace {

// Of all ranks together, unless that leaves each fewer than the second.
constexpr int64_t kImagesInChunk = 16;
constexpr int64_t kFewestInChunk = 2;

}  // namespace

int64_t images_in_chunk(int64_t ranks) { return std::max(kImagesInChunk / ranks, kFewestInChunk); }

Chunks read_chunks(const PassContext& context, int64_t most) {
  const int64_t ranks = context.group.size();
  const int64_t size = images_in_chunk(ranks);
  Chunks chunks;
  int64_t images = 0;
  context.source.start(context.sweep);
  while (images < most) {
    go_on_unless_stopped(context, "reading training images");
    const std::optional<StepInput> batch = context.source.next();
    if (!batch) break;
    const int64_t largest =
        std::max<int64_t>(batch->images.size(0) / context.options.accumulation, 1);
    for (const at::Tensor& part : batch->images.split(std::min(size, largest))) {
      if (images >= most) break;
      chunks.push_back(part.clone());
      images += part.size(0) * ranks;
    }
  }
  return chunks;
}

int64_t stream_bytes_an_image(const Graph& graph) {
  int64_t widest = graph.shape(0).pixels();
  for (const NodeRange block : find_blocks(graph)) {
    widest = std::max(widest, graph.channels(block.last) * graph.shape(block.last).pixels());
  }
  return 2 * widest * int64_t{sizeof(float)};
}

int64_t images_that_fit(const Graph& graph) {
  return std::max<int64_t>((int64_t{2} << 30) / stream_bytes_an_image(graph), 1);
}

int64_t images_in(const PassContext& context, const Chunks& chunks) {
  int64_t images = 0;
  for (const at::Tensor& chunk : chunks) images += chunk.size(0);
  return images * context.group.size();
}

// Errors of a part in a thousand are what the passes measure, so they take no 16-bit floats.
Stream::Stream(const PassContext& context, const Model& model, Kind kind, Chunks images,
               Workspace::Use use)
    : context_(context),
      model_(model),
      workspace_(model, ElementType::kFloat32, context.options.normalization, use),
      network_(model, workspace_, context.kernels),
      chunks_(std::move(images)) {
  if (kind == Kind::kQuantized) {
    options_ = {.mode = {.quantize = true, .step = kAfterAllStarts},
                .narrow_products = context.options.narrow_products};
  }
  stage(model.graph().all());
}

void Stream::stage(NodeRange nodes) {
  context_.kernels.stage_weights(workspace_.view_of(model_, nodes).view, options_.mode);
}

void Stream::settle(NodeRange nodes) {
  context_.kernels.fit_weight_scales(workspace_.view_of(model_, nodes).view, /*frozen=*/true);
  stage(nodes);
}

at::Tensor Stream::logits(NodeId from, size_t chunks) {
  const NodeId output = model_.graph().output();
  std::vector<at::Tensor> parts;
  for (size_t chunk = 0; chunk < std::min(chunks, chunks_.size()); ++chunk) {
    run(chunk, {from, output});
    parts.push_back(network_.output_of(output).flatten(1));
  }
  return at::cat(parts);
}

void Stream::advance(NodeRange nodes, const char* activity) {
  for (at::Tensor& chunk : chunks_) {
    go_on_unless_stopped(context_, activity);
    chunk = network_.forward(nodes, chunk, options_);
  }
}

}  // namespace qat
