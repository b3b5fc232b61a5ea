#include "core/backends/tflite/library.h"

#include <ATen/ops/empty.h>
#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "core/backends/tflite/file.h"
#include "core/base/error.h"

namespace qat::tflite {
namespace {

constexpr const char* kLibraryVariable = "QAT_LITERT_LIBRARY";
// The wheel has no headers. Libraries without this version take other arguments.
constexpr std::string_view kKnownInterface = "1.";
constexpr int kOnCpu = 1;
constexpr int kFloatElements = 1;
constexpr int kInt8Elements = 9;
constexpr int64_t kSpareElements = 128;  // XNNPACK reads a little past its input.

struct RankedType {
  int element = 0;
  uint32_t rank = 0;
  std::array<int32_t, 8> sizes = {};
  std::array<uint32_t, 8> strides = {};
};

// Of the environment. It would otherwise look for GPUs, and say so on standard error.
struct Setting {
  int64_t tag;
  int64_t type;
  int64_t value;
};
constexpr int64_t kInteger = 2;
constexpr std::array<Setting, 2> kQuietAndOnCpu = {{{25, kInteger, 3}, {24, kInteger, kOnCpu}}};

using Handle = std::unique_ptr<void, void (*)(void*)>;

template <class Function>
Function* function_in(void* library, const std::string& name) {
  return reinterpret_cast<Function*>(dlsym(library, ("LiteRt" + name).c_str()));
}

bool has_known_interface(void* library) {
  auto* const ask = function_in<int(const char**)>(library, "GetRuntimeAbiVersion");
  const char* version = "";
  return ask != nullptr && ask(&version) == 0 &&
         std::string_view(version).starts_with(kKnownInterface);
}

void* find_library() {
  const char* const given = std::getenv(kLibraryVariable);
  const bool is_given = given != nullptr && *given != '\0';
  void* const library = dlopen(is_given ? given : "libLiteRt.so", RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr && has_known_interface(library)) return library;
  if (!is_given) return nullptr;
  throw InputError("{}: {}. Give the libLiteRt.so of the package ai-edge-litert 2.4, or unset it",
                   kLibraryVariable,
                   library == nullptr ? dlerror() : "this library has another interface");
}

class Session final : public LiteRtSession {
 public:
  Session(void* library, std::string bytes, std::string source)
      : library_(library), bytes_(std::move(bytes)), source_(std::move(source)) {
    const FileT file = unpack(bytes_);
    call("SetOptionsHardwareAccelerators", options_.get(), kOnCpu);
    compiled_ = create("CompiledModel", "", environment_.get(), model_.get(), options_.get());
    input_buffer_ = buffer_for(value_of(file, graph_of(file).inputs.at(0)), input_);
    output_buffer_ = buffer_for(value_of(file, graph_of(file).outputs.at(0)), output_);
  }

  at::Tensor run(const at::Tensor& input) override {
    input_.copy_(input);
    void* read = input_buffer_.get();
    void* written = output_buffer_.get();
    call("RunCompiledModel", compiled_.get(), size_t{0}, size_t{1}, &read, size_t{1}, &written);
    return output_.clone();
  }

 private:
  template <class... Arguments>
  void call(const std::string& name, Arguments... arguments) const {
    auto* const function = function_in<int(Arguments...)>(library_, name);
    if (const int status = function != nullptr ? function(arguments...) : -1; status != 0) {
      throw InputError("{}: LiteRT's {} fails on it, with status {}. Copy or export it again",
                       source_, name, status);
    }
  }

  [[nodiscard]] Handle create(const std::string& kind, const char* from, auto... arguments) const {
    void* made = nullptr;
    call("Create" + kind + from, arguments..., &made);
    return {made, function_in<void(void*)>(library_, "Destroy" + kind)};
  }

  // libtorch aligns its memory as LiteRT asks.
  [[nodiscard]] Handle buffer_for(const ValueT& value, at::Tensor& elements) const {
    elements = at::empty(shape_of(value), scalar_type_of(value.type));
    const size_t bytes = elements.resize_({elements.numel() + kSpareElements}).nbytes();
    elements.resize_(shape_of(value));
    RankedType type = {value.type == Type::kInt8 ? kInt8Elements : kFloatElements,
                       static_cast<uint32_t>(value.shape.size())};
    for (size_t axis = 0; axis < value.shape.size(); ++axis)
      type.sizes.at(axis) = value.shape[axis];
    return create("TensorBuffer", "FromHostMemory", &type, elements.data_ptr(), bytes,
                  static_cast<void*>(nullptr));
  }

  void* library_;
  std::string bytes_;
  std::string source_;
  at::Tensor input_;
  at::Tensor output_;
  Handle environment_ =
      create("Environment", "", static_cast<int>(kQuietAndOnCpu.size()), kQuietAndOnCpu.data());
  Handle model_ = create("Model", "FromBuffer", environment_.get(), bytes_.data(), bytes_.size());
  Handle options_ = create("Options", "");
  Handle compiled_ = {nullptr, nullptr};
  Handle input_buffer_ = {nullptr, nullptr};
  Handle output_buffer_ = {nullptr, nullptr};
};

}  // namespace

std::unique_ptr<LiteRtSession> LiteRtSession::open(std::string bytes, const std::string& source) {
  void* const library = find_library();
  if (library == nullptr) return nullptr;
  return std::make_unique<Session>(library, std::move(bytes), source);
}

bool LiteRtSession::has_library() { return find_library() != nullptr; }

}  // namespace qat::tflite
