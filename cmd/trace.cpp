#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cmd/commands.h"
#include "core/base/digest.h"
#include "core/base/files.h"
#include "core/base/text.h"
#include "core/launch/cores.h"
#include "core/log/console.h"
#include "core/run/evaluation/saved_model.h"
#include "core/sources/folder_source.h"

namespace qat {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestFileName = 120;

// A name that is no plain file name gets a checksum, which keeps it apart from others.
std::string file_for(const TracedTensor& tensor) {
  std::string name = tensor.name.substr(0, kLongestFileName);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  if (name != tensor.name) name += "." + Digest().add(tensor.name).hex().substr(0, 8);
  return name + ".bin";
}

// As numpy names it.
std::string type_of(const at::Tensor& codes) {
  const char* const kind = codes.is_floating_point() ? "float" : codes.is_signed() ? "int" : "uint";
  return fmt::format("{}{}", kind, 8 * codes.element_size());
}

Trace trace_image(const TraceArguments& arguments) {
  const Machine machine = machine_for_scoring(at::kCPU, cores_for_rank({}));
  const SavedModel model = load_saved_model(arguments.model, arguments.overrides, machine);
  ImageFolder images("");
  images.add(arguments.image.native(), 0);
  Loader loader(images, {model.card.preprocessing, std::nullopt, 1, 1, BadImages::kStop});
  loader.start(plan_validation(1, 1, 0, 1));
  const Batch batch = loader.next().value_or(Batch());
  Trace trace = model.trace ? model.trace(as_tensors(batch).images) : Trace();
  if (trace.empty()) {
    throw InputError("{}: this file shows no codes. Give the run's int8.safetensors",
                     arguments.model.string());
  }
  return trace;
}

void write_trace(const Trace& trace, const fs::path& folder) {
  make_folder(folder);
  nlohmann::ordered_json index;
  for (const TracedTensor& tensor : trace) {
    const at::Tensor codes = tensor.codes.contiguous();
    write_file_atomically(folder / file_for(tensor),
                          {static_cast<const char*>(codes.const_data_ptr()), codes.nbytes()});
    nlohmann::ordered_json& entry = index["tensors"].emplace_back();
    entry = {
        {"name", tensor.name},        {"file", file_for(tensor)},
        {"type", type_of(codes)},     {"shape", codes.sizes().vec()},
        {"scale", tensor.grid.scale}, {"zero_point", static_cast<int>(tensor.grid.zero_point)}};
    if (tensor.number >= 0) entry["number"] = tensor.number;
  }
  write_file_atomically(
      folder / "trace.json",
      index.dump(1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n");
}

// Undefined if the folder has none.
at::Tensor dump_of(const TracedTensor& tensor, const fs::path& folder) {
  fs::path path = folder / file_for(tensor);
  if (!fs::exists(path)) path = folder / fmt::format("{}.bin", tensor.number);
  if (!fs::exists(path)) return {};
  const at::Tensor dump = tensor.codes.new_empty(tensor.codes.sizes());
  const std::string bytes = read_file(path);
  if (bytes.size() != dump.nbytes()) {
    throw InputError(
        "{}: it has {} bytes, and '{}' has {}. Dump that tensor's raw codes, for one image",
        path.string(), bytes.size(), tensor.name, dump.nbytes());
  }
  bytes.copy(static_cast<char*>(dump.data_ptr()), bytes.size());
  return dump;
}

int compare_with_dumps(const Trace& trace, const fs::path& folder) {
  size_t equal = 0;
  for (const TracedTensor& tensor : trace) {
    const at::Tensor dump = dump_of(tensor, folder);
    if (!dump.defined()) continue;
    const at::Tensor expected = tensor.codes.to(at::kDouble);
    const at::Tensor errors = dump.to(at::kDouble).sub(expected);
    const at::Tensor places = errors.nonzero();
    if (places.size(0) == 0) {
      ++equal;
      continue;
    }
    const at::Tensor first = places[0].contiguous();
    const at::Tensor wanted = expected.masked_select(errors.ne(0))[0];
    fmt::print(
        "{} is the first that differs, after {} that are equal: in {} of {} codes, by up to {}. "
        "At {} it has {} for {}\n",
        printable(tensor.name), equal, places.size(0), errors.numel(),
        errors.abs().max().item<double>(),
        std::span(first.const_data_ptr<int64_t>(), first.numel()),
        wanted.add(errors.masked_select(errors.ne(0))[0]).item<double>(), wanted.item<double>());
    return kExitFailure;
  }
  if (equal == 0) {
    throw InputError(
        "{}: it has no dump of this model's tensors. Name them as --output does, such as {}",
        folder.string(), file_for(trace.back()));
  }
  fmt::print("all {} dumps are as expected. The model has {} tensors of codes\n", equal,
             trace.size());
  return 0;
}

}  // namespace

int run_trace(const TraceArguments& arguments) {
  if (arguments.output.empty() && arguments.against.empty()) {
    throw InputError("trace needs --output, --against or both. See qat-train trace --help");
  }
  if (std::error_code ignored; fs::equivalent(arguments.output, arguments.against, ignored)) {
    throw InputError("{}: --output would replace the dumps there. Give it another folder",
                     arguments.against.string());
  }
  const Trace trace = trace_image(arguments);
  if (!arguments.output.empty()) {
    write_trace(trace, arguments.output);
    Console(true).say(fmt::format("wrote {} tensors, which {} lists", trace.size(),
                                  (arguments.output / "trace.json").string()));
  }
  return arguments.against.empty() ? 0 : compare_with_dumps(trace, arguments.against);
}

}  // namespace qat
