#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/deploy/simulation.h"
#include "core/io/model_card.h"
#include "core/io/output_file.h"

namespace qat {

using Metadata = std::map<std::string, std::string>;

// What a tensor of a deployed file holds for one image, in the file's own type and layout.
struct TracedTensor {
  std::string name;
  at::Tensor codes;
  Grid grid;
  int number = -1;  // Its place among the file's tensors, if the format has such.
};

// The input, and then each tensor of codes in the order in which they are computed.
using Trace = std::vector<TracedTensor>;

// A deployed file, opened in the library that runs it.
class Runner {
 public:
  virtual ~Runner() = default;

  // What the file takes, from uint8 NHWC images on the CPU; and its float logits for that.
  [[nodiscard]] virtual at::Tensor input_for(const at::Tensor& pixels) const = 0;
  [[nodiscard]] virtual at::Tensor run(const at::Tensor& input) const = 0;
  [[nodiscard]] at::Tensor logits(const at::Tensor& pixels) const { return run(input_for(pixels)); }

  // With its version, for people.
  [[nodiscard]] virtual std::string library() const = 0;
  // If not, it only stands in for the target's runtime, and its speed says nothing of that one's.
  [[nodiscard]] virtual bool is_target_runtime() const = 0;
  // A line for the log, if there is more to know of how the file runs.
  [[nodiscard]] virtual std::string note() const { return {}; }

  // From one image's pixels. Empty if the library does not show what lies within a model.
  [[nodiscard]] virtual Trace trace(const at::Tensor& /*pixels*/) const { return {}; }
};

// By name: the version, or else whether it is there.
using Libraries = std::map<std::string, std::string>;

// All that the program knows of one runtime. No code outside core/backends asks which it is.
class Backend {
 public:
  virtual ~Backend() = default;

  // Before training: the grids that the runtime ties together or fixes.
  [[nodiscard]] virtual GridConstraints constrain(const Graph& graph, const Target& target) const {
    return usual_constraints(graph, target);
  }

  // Also before training. Throws InputError for what the runtime cannot express.
  virtual void require_runnable(const Graph& /*graph*/, const Placement& /*placement*/) const {}

  // The trained model, in the runtime's own operations.
  [[nodiscard]] virtual LoweredModel lower(IntegerModel integers) const {
    return qat::lower(std::move(integers));
  }

  // How it computes one of them.
  [[nodiscard]] virtual Routine arithmetic(const LoweredModel& model, const LoweredOp& op,
                                           const Processor& processor) const {
    return exact_routine(model, op, processor);
  }

  // The file that open() runs.
  [[nodiscard]] virtual const char* model_file() const = 0;
  [[nodiscard]] virtual std::string write(const ModelCard& card,
                                          const LoweredModel& model) const = 0;

  // What the runtime's toolchain reads besides: the names, and the bytes in the same order.
  [[nodiscard]] virtual std::vector<std::string> side_files() const { return {}; }
  [[nodiscard]] virtual std::vector<std::string> write_side_files(
      const ModelCard& /*card*/, const LoweredModel& /*model*/) const {
    return {};
  }

  // The one whose files can hold a model that is not quantized.
  [[nodiscard]] virtual const Backend& for_floats() const { return *this; }

  // Nothing if the bytes are not in the format of model_file().
  [[nodiscard]] virtual std::optional<Metadata> metadata_in(std::string_view bytes,
                                                            const std::string& source) const = 0;
  // Throws InputError, which names `source`, if the bytes do not load.
  [[nodiscard]] virtual std::unique_ptr<Runner> open(const ModelCard& card, std::string_view bytes,
                                                     const std::string& source,
                                                     int threads) const = 0;

  // Those that open() uses.
  [[nodiscard]] virtual Libraries libraries() const = 0;

  // Whether that runner, on this CPU, must give the simulation's logits bit for bit.
  [[nodiscard]] virtual bool is_exact(const LoweredModel& /*model*/) const { return false; }

  // What the tensors of model_file() should hold, from one image's pixels.
  [[nodiscard]] virtual Trace trace(const ModelCard& card, IntegerModel integers,
                                    const at::Tensor& pixels) const = 0;

  [[nodiscard]] Simulation simulate(IntegerModel integers, const Processor& processor) const;
  // The model file, and then the side files.
  [[nodiscard]] OutputFiles files_for(const ModelCard& card, IntegerModel integers) const;
};

// Throws InputError if there is no such target.
const Backend& backend_of(std::string_view target);

// place_quantizers(), under the constraints of the target's backend.
Placement place_for_backend(const Graph& graph, const QuantizationOptions& options);

// Of all backends.
std::vector<std::string> deployed_file_names();
Libraries runtime_libraries();

// Nothing for another tool's model. Throws InputError, which names `source`, if it is no model.
std::optional<ModelCard> card_in_deployed_file(std::string_view bytes, const std::string& source);

}  // namespace qat
