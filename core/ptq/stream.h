#pragma once

#include <vector>

#include "core/engine/network.h"
#include "core/ptq/passes.h"

namespace qat {

// A rank's images, or what they have become at some node, a few at a time.
using Chunks = std::vector<at::Tensor>;
int64_t images_in_chunk(int64_t ranks);  // At most.

// The first of a pass's images, up to about `most` of all ranks together. Every rank gets as many.
Chunks read_chunks(const PassContext& context, int64_t most);
// What a float and a quantized stream hold at the widest cut, and the images that make that 2 GB.
int64_t stream_bytes_an_image(const Graph& graph);
int64_t images_that_fit(const Graph& graph);
// Of all ranks together.
int64_t images_in(const PassContext& context, const Chunks& chunks);

// Images on their way through a model, with batch norm frozen. It holds them at one cut between
// two blocks, so its memory does not grow with the model's depth.
class Stream {
 public:
  enum class Kind : uint8_t { kFloat, kQuantized };

  Stream(const PassContext& context, const Model& model, Kind kind, Chunks images,
         Workspace::Use use = Workspace::Use::kInference);

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const Workspace& workspace() const { return workspace_; }
  [[nodiscard]] Network& network() { return network_; }
  [[nodiscard]] const ForwardOptions& options() const { return options_; }
  [[nodiscard]] const Chunks& chunks() const { return chunks_; }

  // After the model's state has changed there.
  void stage(NodeRange nodes);
  // The same, once it has raised any weight scale that a new bias has outgrown.
  void settle(NodeRange nodes);
  // `nodes` begin at the cut. The network then has their outputs.
  void run(size_t chunk, NodeRange nodes) { network_.forward(nodes, chunks_[chunk], options_); }
  // Of the first few chunks, for a cut that is before the node `from`.
  at::Tensor logits(NodeId from, size_t chunks);
  // Moves the cut past `nodes`.
  void advance(NodeRange nodes, const char* activity);

 private:
  const PassContext& context_;
  const Model& model_;
  Workspace workspace_;
  Network network_;
  ForwardOptions options_;
  Chunks chunks_;
};

}  // namespace qat
