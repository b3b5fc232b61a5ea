// What the importer refuses, and how it fuses. tests/peers compares its values with ONNX Runtime's.

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/io/onnx_import/import.h"
#include "core/io/onnx_import/names.h"
#include "onnx.pb.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using Integers = std::vector<int64_t>;

constexpr int64_t kSize = 4;
constexpr TensorShape kImage = {3, kSize, kSize};

// A model whose input is "x", and whose output is that of the last node. It starts with "a", a 1x1
// convolution to two channels by the weights "w".
class Sketch {
 public:
  Sketch() {
    file.add_opset_import()->set_version(17);
    onnx::Value& input = *file.mutable_graph()->add_input();
    input.set_name("x");
    input.mutable_type()->mutable_tensor_type()->set_elem_type(onnx::FLOAT);
    for (const int64_t extent : Integers{2, 3, kSize, kSize}) {
      input_shape().add_dim()->set_dim_value(extent);
    }
    file.mutable_graph()->add_output();
    floats("w", {2, 3, 1, 1}, {1, 2, 3, 4, 5, 6});
    node("a", "Conv", {"x", "w"});
  }

  onnx::Tensor& floats(const std::string& name, const Integers& shape,
                       const std::vector<float>& values) {
    onnx::Tensor& tensor = *file.mutable_graph()->add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(onnx::FLOAT);
    tensor.mutable_dims()->Add(shape.begin(), shape.end());
    tensor.mutable_float_data()->Add(values.begin(), values.end());
    return tensor;
  }

  std::string integers(const Integers& values) {
    onnx::Tensor& tensor =
        floats(fmt::format("list{}", file.graph().initializer_size()), {std::ssize(values)}, {});
    tensor.set_data_type(onnx::INT64);
    tensor.mutable_int64_data()->Add(values.begin(), values.end());
    return tensor.name();
  }

  Sketch& node(const std::string& name, const char* type, const std::vector<std::string>& inputs) {
    onnx::Node& added = *file.mutable_graph()->add_node();
    added.set_op_type(type);
    added.add_output(name);
    for (const std::string& input : inputs) added.add_input(input);
    file.mutable_graph()->mutable_output(0)->set_name(name);
    return *this;
  }

  Sketch& pooled() { return node("pool", "GlobalAveragePool", {file.graph().output(0).name()}); }

  onnx::Tensor& first_weights() { return *file.mutable_graph()->mutable_initializer(0); }
  onnx::Value::Shape& input_shape() {
    onnx::Value& input = *file.mutable_graph()->mutable_input(0);
    return *input.mutable_type()->mutable_tensor_type()->mutable_shape();
  }

  void keep_weights_in(const std::string& location, const std::string& offset) {
    first_weights().clear_float_data();
    first_weights().clear_external_data();
    for (const auto& [key, value] : {std::pair("location", location), {"offset", offset}}) {
      onnx::Entry& entry = *first_weights().add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  }

  [[nodiscard]] ImportedModel import(const ImportOptions& options = {kImage}) const {
    return import_onnx(file.SerializeAsString(), path, options);
  }

  onnx::Model file;
  std::filesystem::path path = "m.onnx";
};

std::string refusal_of(const auto& import) {
  try {
    import();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(accepted)";
}

std::string refusal(const Sketch& sketch, const ImportOptions& options = {kImage}) {
  return refusal_of([&] { return sketch.import(options); });
}

TEST_CASE("constants, batch norm, the sum and the activation all join the convolution") {
  Sketch sketch;
  sketch.floats("two", {}, {2});
  sketch.floats("norm.weight", {2}, {3, 5});
  sketch.node("b", "Add", {"a", "two"})
      .node("c", "BatchNormalization",
            {"b", "norm.weight", "norm.weight", "norm.weight", "norm.weight"})
      .node("d", "Mul", {"two", "c"})
      .node("shortcut", "Conv", {"x", "w"})
      .node("e", "Add", {"shortcut", "d"})
      .node("f", "Relu", {"e"});
  const ImportedModel model = sketch.pooled().import();
  REQUIRE(model.graph.size() == 4);
  const Node& unit = model.graph[2];
  CHECK((unit.name == "a" && unit.residual() == 1 && unit.activation() == Activation::kRelu));
  CHECK(model.weights.at("norm.running_mean").values == std::vector<float>{1, 3});
  CHECK(model.weights.at("norm.weight").values == std::vector<float>{6, 10});
}

TEST_CASE("an activation is known by its values, and only if they are all the same") {
  const auto activation_for = [](float high) {
    Sketch sketch;
    sketch.floats("low", {}, {0});
    sketch.floats("high", {}, {high});
    sketch.node("b", "Max", {"low", "a"}).node("c", "Min", {"b", "high"});
    const Graph graph = sketch.pooled().import().graph;
    return graph.size() == 3 ? graph[1].activation() : Activation::kNone;
  };
  CHECK(activation_for(6) == Activation::kRelu6);
  CHECK(activation_for(HUGE_VALF) == Activation::kRelu);
  CHECK(activation_for(6.01F) == Activation::kNone);
  CHECK(activation_for(1000) == Activation::kNone);
}

TEST_CASE("a last softmax and nodes that lead nowhere are left out") {
  Sketch sketch;
  sketch.node("auxiliary", "LSTM", {"a"}).node("b", "Relu", {"a"}).pooled();
  CHECK(sketch.node("odds", "Softmax", {"pool"}).import().graph.size() == 3);
}

TEST_CASE("half precision is widened") {
  Sketch sketch;
  onnx::Tensor& weights = sketch.first_weights();
  weights.set_data_type(onnx::FLOAT16);
  for (const int bits : {0x3c00, 0xc100, 0x0001, 0x7bff, 0, 0x3555}) weights.add_int32_data(bits);
  CHECK(sketch.pooled().import().weights.at("a.weight").values ==
        std::vector<float>{1, -2.5, 0x1p-24, 65504, 0, 0x1.554p-2});
}

TEST_CASE("no two layers get names whose tensors could clash") {
  onnx_import::UniqueNames names;
  CHECK(names.claim("block.conv") == "block.conv");
  CHECK(names.claim("block.conv") == "block_conv");
  CHECK(names.claim("block.conv") == "block_conv_1");
  CHECK(names.claim("block.conv.weight") == "block_conv_weight");
  CHECK(names.claim("block") == "block_1");
  CHECK(names.claim("logits") == "logits_1");
  CHECK(onnx_import::name_of_module({.name = "/layer1/layer1.0/conv1/Conv",
                                     .inputs = {"x", "onnx::Conv_7"}}) == "layer1.0.conv1");
}

TEST_CASE("external data is read from within the model's folder") {
  const testing::TemporaryFolder folder;
  const std::vector<float> values = {9, 1, 2, 3, 4, 5, 6};
  make_folder(folder / "model");
  for (const char* name : {"model/data", "outside"}) {
    write_file_atomically(folder / name, {reinterpret_cast<const char*>(values.data()), 28});
  }
  Sketch sketch;
  sketch.pooled().path = folder / "model/m.onnx";
  sketch.keep_weights_in("./data", "4");
  CHECK(sketch.import().weights.at("a.weight").values == std::vector<float>{1, 2, 3, 4, 5, 6});

  const std::vector<std::array<std::string, 3>> cases = {
      {"data", "8", "model/data, which is cut short"},
      {"data", "-4", "impossible offset"},
      {"absent", "0", "model/absent: No such file or directory. Copy that file along"},
      {"a/../../outside", "0", "not within the model's folder"},
      {folder / "outside", "0", "not within the model's folder"}};
  for (const auto& [location, offset, message] : cases) {
    sketch.keep_weights_in(location, offset);
    CHECK_THAT(refusal(sketch), ContainsSubstring(message));
  }
}

TEST_CASE("a file that is cut short anywhere, or of another kind, is refused") {
  const std::string bytes = Sketch().pooled().file.SerializeAsString();
  const auto refusal_for = [](std::string_view given) {
    return refusal_of([&] { return import_onnx(given, "m.onnx", {kImage}); });
  };
  for (size_t size = 0; size < bytes.size(); ++size) {
    CHECK_THAT(refusal_for(bytes.substr(0, size)), StartsWith("m.onnx: "));
  }
  CHECK_THAT(refusal_for("PK\x03\x04"), ContainsSubstring("A checkpoint goes in model.weights"));
  CHECK_THAT(refusal_for("version https://git-lfs"), ContainsSubstring("git lfs pull"));
}

TEST_CASE("a model that is no float classifier of RGB images is refused") {
  Sketch sketch;
  std::string message;
  SECTION("grey") {
    sketch.pooled().input_shape().mutable_dim(1)->set_dim_value(1);
    message = "takes grey images. Set data.channels: grey";
  }
  SECTION("segmenting") { message = "its output 'a' is a map of pixels"; }
  SECTION("quantized") {
    sketch.node("b", "QuantizeLinear", {"a"});
    message = "is quantized already";
  }
  SECTION("diverged") {
    sketch.pooled().first_weights().set_float_data(3, std::nanf(""));
    message = "'a.weight' holds NaN or infinity";
  }
  SECTION("regrouping its pixels") {
    sketch.node("b", "Reshape", {"a", sketch.integers({2, 2, kSize / 2, kSize * 2})});
    message = "Reshape that regroups pixels or images: 'b'";
  }
  SECTION("of a future opset") {
    sketch.file.mutable_opset_import(0)->set_version(99);
    message = "uses opset 99";
  }
  CHECK_THAT(refusal(sketch), StartsWith("m.onnx: ") && ContainsSubstring(message));
}

TEST_CASE("a model that flattens its map fits only the size that it was exported at") {
  Sketch sketch;
  sketch.floats("fc.weight", {2 * kSize * kSize, 1}, std::vector<float>(2 * kSize * kSize));
  sketch.node("b", "Flatten", {"a"}).node("c", "MatMul", {"b", "fc.weight"});
  CHECK(sketch.import().weights.at("fc.weight").shape == Integers{1, 2, kSize, kSize});
  for (const int64_t size : {kSize - 1, kSize + 1}) {
    CHECK_THAT(refusal(sketch, {{3, size, size}}),
               ContainsSubstring("images of 4 x 4, and its layer 'fc'"));
  }
}

TEST_CASE("a window that stands for a whole map is not moved over a larger one") {
  Sketch sketch;
  sketch.node("b", "ReduceMean", {"a", sketch.integers({3})}).pooled();
  CHECK(std::get<op::AveragePool>(sketch.import().graph[2].op).window.width.size == kSize);
  CHECK_THAT(refusal(sketch, {{3, 2 * kSize, 2 * kSize}}),
             ContainsSubstring("its layer 'b' does not fit"));
  for (const int axis : {2, 3}) sketch.input_shape().mutable_dim(axis)->clear_dim_value();
  CHECK(std::get<op::AveragePool>(sketch.import({{3, 2 * kSize, 2 * kSize}}).graph[2].op)
            .window.width.size == 2 * kSize);
}

// Each layer's operator and activation, after the pool.
using Ending = std::vector<std::pair<std::string_view, Activation>>;

Ending ending_of(const Graph& graph) {
  Ending ending;
  for (NodeId id = 1; id < graph.size(); ++id) {
    ending.emplace_back(graph[id].traits().name, graph[id].activation());
    if (graph[id].is<op::GlobalAveragePool>()) ending.clear();
  }
  return ending;
}

Sketch with_linear_layer(int64_t outputs) {
  Sketch sketch;
  sketch.floats("fc.weight", {2, outputs}, std::vector<float>(2 * outputs, 1));
  sketch.floats("hundred", {}, {100});
  sketch.pooled().node("flat", "Flatten", {"pool"}).node("fc", "MatMul", {"flat", "fc.weight"});
  return sketch;
}

TEST_CASE("a backbone keeps all its layers under a new head") {
  Sketch sketch;
  SECTION("a bare convolution") { sketch.pooled(); }
  SECTION("an activation") { sketch.node("b", "Relu", {"a"}).pooled(); }
  SECTION("a sum") { sketch.node("b", "Conv", {"x", "w"}).node("c", "Add", {"a", "b"}).pooled(); }
  SECTION("a gate") {
    sketch.pooled().node("b", "Sigmoid", {"pool"}).node("c", "Mul", {"a", "b"});
    sketch.node("d", "GlobalAveragePool", {"c"});
  }
  SECTION("a convolution after the pool") {
    sketch.floats("wide", {3, 2, 1, 1}, {1, 2, 3, 4, 5, 6});
    sketch.pooled().node("b", "Conv", {"pool", "wide"}).node("c", "HardSwish", {"b"});
  }
  SECTION("a hidden layer") { sketch = with_linear_layer(3).node("b", "Relu", {"fc"}); }
  const ImportedModel backbone = sketch.import();
  const ImportedModel model = sketch.import({kImage, 7});
  REQUIRE(model.graph.size() == backbone.graph.size() + 1);
  CHECK(model.graph.weight_shape(model.graph.output()) == Integers{7, backbone.graph.classes()});
  CHECK(sketch.import({kImage, backbone.graph.classes(), 0, true}).graph.size() ==
        model.graph.size());
  for (NodeId id = 1; id < backbone.graph.size(); ++id) {
    CHECK(model.graph.channels(id) == backbone.graph.channels(id));
    CHECK(model.graph[id].activation() == backbone.graph[id].activation());
  }
  for (const auto& [name, array] : backbone.weights) {
    CHECK(model.weights.at(name).values == array.values);
  }
}

TEST_CASE("no head is trained through a function that squashes its logits") {
  const char* type = GENERATE("Sigmoid", "HardSigmoid", "Tanh", "Softmax", "LogSoftmax");
  Sketch sketch = with_linear_layer(3).node("shares", type, {"fc"});
  if (!std::string_view(type).ends_with("max") && GENERATE(false, true)) {
    sketch.node("percent", "Mul", {"shares", "hundred"});
  }
  for (const int64_t classes : {3, 7}) {
    const Graph graph = sketch.import({kImage, classes}).graph;
    CHECK(graph.classes() == classes);
    CHECK(ending_of(graph) == Ending{{"linear", Activation::kNone}});
  }
}

TEST_CASE("a new head replaces a narrow last layer with all that follows it") {
  Sketch sketch = with_linear_layer(1).node("b", "Min", {"fc", "hundred"});
  CHECK(ending_of(sketch.import({kImage, 7}).graph) == Ending{{"linear", Activation::kNone}});
}

TEST_CASE("a convolution before the pool is the head if a softmax or the class list says so") {
  Sketch sketch;
  sketch.node("b", "Relu", {"a"}).pooled();
  const Graph listed = sketch.import({.image = kImage, .classes = 1, .listed_classes = 2}).graph;
  CHECK(
      (listed.size() == 3 && listed.classes() == 1 && listed[1].activation() == Activation::kRelu));
  const Graph anew = sketch.node("odds", "Softmax", {"pool"}).import({kImage, 7}).graph;
  CHECK((anew.size() == 3 && anew.classes() == 7 && anew[1].activation() == Activation::kNone));
}

TEST_CASE("only a head that one layer makes can be cut down to some of its classes") {
  Sketch sketch;
  sketch.node("b", "Conv", {"x", "w"}).node("c", "Add", {"a", "b"}).pooled();
  CHECK_THAT(refusal(sketch, {kImage, 1, 2}),
             ContainsSubstring("has 2 classes and the data has 1"));
}

TEST_CASE("a last softmax over groups of classes is refused") {
  Sketch sketch = with_linear_layer(4);
  sketch.node("b", "Reshape", {"fc", sketch.integers({2, 2, 2})}).node("c", "Softmax", {"b"});
  CHECK_THAT(refusal(sketch), ContainsSubstring("Softmax that is not over all"));
}

TEST_CASE("a file tells the size that its input is fixed to") {
  const testing::TemporaryFolder folder;
  Sketch sketch;
  const auto size = [&] {
    write_file_atomically(folder / "m.onnx", sketch.file.SerializeAsString());
    return describe_onnx_input(folder / "m.onnx").image;
  };
  sketch.input_shape().mutable_dim(3)->set_dim_value(6);
  CHECK(size() == TensorShape{3, kSize, 6});
  sketch.input_shape().mutable_dim(2)->clear_dim_value();
  CHECK(size() == TensorShape{3, 0, 6});
  sketch.input_shape().mutable_dim(3)->clear_dim_value();
  CHECK(size() == TensorShape{3, 0, 0});
}

TEST_CASE("a small file cannot ask for much") {
  Sketch sketch;
  std::string message;
  SECTION("values") {
    sketch.node("b", "ConstantOfShape", {sketch.integers({1 << 20, 1 << 20})});
    message = "its constants grow past the limit";
  }
  SECTION("doubling channels") {
    for (int step = 0; step < 60; ++step) {
      const std::string last = sketch.file.graph().output(0).name();
      sketch.node(std::to_string(step), "Concat", {last, last});
    }
    sketch.input_shape().mutable_dim(0)->set_dim_value(1);
    message = "its constants grow past the limit";
  }
  SECTION("nodes") {
    for (int step = 0; step < 100'000; ++step) sketch.file.mutable_graph()->add_node();
    message = "has 100001 nodes, and the limit is 100000";
  }
  SECTION("layers") {
    for (int step = 0; step < 20'000; ++step) sketch.node("a", "GlobalMaxPool", {"a"});
    message = "has more than 20000 layers";
  }
  SECTION("axes") {
    for (int axis = 0; axis < 5; ++axis) sketch.first_weights().add_dims(1);
    message = "more than 8 axes";
  }
  CHECK_THAT(refusal(sketch), ContainsSubstring(message));
}

}  // namespace
}  // namespace qat
