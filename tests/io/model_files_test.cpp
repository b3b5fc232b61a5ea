#include <ATen/ops/arange.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/random.h"
#include "core/base/seal.h"
#include "core/io/model_files.h"
#include "core/run/evaluation/saved_model.h"
#include "core/run/storage/checkpoint.h"
#include "tests/support/small_run.h"

namespace qat::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

const std::filesystem::path kVersion1 = QAT_VERSION1_FOLDER;

TensorFile read_version1(const char* name) {
  return parse_safetensors(read_file(kVersion1 / name), name);
}

TEST_CASE("safetensors keep names, types, shapes, values and metadata") {
  const at::Tensor ramp = at::arange(24, at::kFloat);
  const TensorFile file = {{{"strided \"é\"", ramp.view({2, 3, 4}).permute({2, 0, 1})},
                            {"bytes", ramp.slice(0, 0, 3).to(at::kChar)},
                            {"scalar", ramp[5].to(at::kLong)},
                            {"empty", ramp.slice(0, 0, 0)}},
                           {{"key", "line\nbreak"}}};
  const TensorFile parsed = parse_safetensors(to_safetensors(file), "file");
  CHECK(parsed.metadata == file.metadata);
  REQUIRE(parsed.tensors.size() == file.tensors.size());
  for (const auto& [name, tensor] : file.tensors) CHECK(parsed.tensors.at(name).equal(tensor));
}

TEST_CASE("a checkpoint with any byte changed or cut off is refused") {
  const std::string whole = read_file(kVersion1 / "checkpoint.safetensors");
  Random random(3);
  for (int trial = 0; trial < 300; ++trial) {
    std::string bytes = whole;
    const int64_t position = random.below(std::ssize(bytes));
    if (trial % 4 == 0) {
      bytes.resize(position);
    } else {
      bytes[position] = static_cast<char>(bytes[position] ^ 0x40);
    }
    CAPTURE(trial, position);
    REQUIRE_THROWS_AS(to_checkpoint(parse_safetensors(bytes, "file"), "file"), InputError);
  }
}

TEST_CASE("any change to any one byte of a file with a checksum is refused by name") {
  const auto refuses_every_change = [](const std::string& whole, const auto& read) {
    read(whole);
    for (size_t position = 0; position < whole.size(); ++position) {
      for (const int bits : {0x01, 0x20, 0x29, 0x80, 0xFF}) {
        std::string bytes = whole;
        bytes[position] = static_cast<char>(bytes[position] ^ bits);
        CAPTURE(position, bits);
        REQUIRE_THROWS_WITH(read(bytes), ContainsSubstring("my.file: "));
      }
    }
  };
  const TensorFile file = {{{"a", at::arange(3, at::kFloat)}, {"b", at::arange(1, at::kInt)}},
                           {{"format", "pt"}}};
  refuses_every_change(to_safetensors(with_checksum(file)),
                       [](const std::string& bytes) { parse_safetensors(bytes, "my.file"); });
  refuses_every_change(sealed("before" + blank_seal() + "after"),
                       [](const std::string& bytes) { require_unbroken_seal(bytes, "my.file"); });
}

TEST_CASE("a file of a later format version is refused by name") {
  Metadata metadata = read_version1("int8.safetensors").metadata;
  metadata["qat_train.format_version"] = std::to_string(kFormatVersion + 1);
  CHECK_THROWS_WITH(parse_metadata(metadata, "new.onnx"),
                    ContainsSubstring("new.onnx") && ContainsSubstring("newer qat-train"));
}

// The files in version1/ are tiny_graph() after a few steps. Never write them again: they stand for
// the files that users hold.
TEST_CASE("files of format version 1 give the logits that they gave when they were written") {
  const NamedTensors expected = read_version1("expected.safetensors").tensors;
  SingleProcess alone;
  const Machine machine = set_up_machine({}, {}, at::kCPU, 1, alone);
  const auto logits = [&](const char* name) {
    return load_saved_model(kVersion1 / name, {}, machine).classifier(expected.at("images"));
  };
  CHECK(relative_error(logits("float.safetensors"), expected.at("float")) < 1e-5);
  for (const char* name : {"checkpoint.safetensors", "int8.safetensors", "int8.onnx"}) {
    CAPTURE(name);
    CHECK(logits(name).equal(expected.at("int8")));
  }
}

TEST_CASE("a checkpoint of format version 1 holds all that a resume needs") {
  const Checkpoint checkpoint = to_checkpoint(read_version1("checkpoint.safetensors"), "file");
  CHECK(checkpoint.progress.steps == 20);
  CHECK(checkpoint.progress.best_scores.at("float").top1_hits == 3);
  SingleProcess alone;
  const SmallRun run(checkpoint.plan.card.graph, alone, {.second_moments = true});
  NamedTensors state = run.model.state();
  state.merge(run.stepper.state());
  restore_tensors(state, checkpoint.tensors, "file");
  CHECK(digest_of(state) == digest_of(checkpoint.tensors));
}

}  // namespace
}  // namespace qat::testing
