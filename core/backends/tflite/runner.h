#pragma once

#include "core/backends/backend.h"
#include "core/backends/tflite/interpreter.h"
#include "core/backends/tflite/library.h"
#include "core/kernels/kernels.h"

namespace qat::tflite {

// The input's code for each level of each channel: channels x 256.
at::Tensor pixel_codes(const ModelCard& card, const FileT& file);

// Runs a file in LiteRT's library if it is given a session, and otherwise in our simulation.
class FileRunner final : public Runner {
 public:
  FileRunner(const ModelCard& card, const FileT& file, Runtime runtime,
             std::unique_ptr<LiteRtSession> session, std::string source);

  [[nodiscard]] at::Tensor input_for(const at::Tensor& pixels) const override;
  [[nodiscard]] at::Tensor run(const at::Tensor& input) const override;
  [[nodiscard]] std::string library() const override;
  [[nodiscard]] bool is_target_runtime() const override { return session_ != nullptr; }
  [[nodiscard]] std::string note() const override { return note_; }
  [[nodiscard]] Trace trace(const at::Tensor& pixels) const override;

 private:
  [[nodiscard]] at::Tensor simulated(const at::Tensor& input,
                                     const Interpreter::Watch& watch = {}) const;

  Runtime runtime_;
  std::string source_;
  Channels channels_;
  at::Tensor pixel_codes_;
  std::vector<ValueT> values_;
  ValueId input_;
  ValueId output_;
  std::unique_ptr<Kernels> kernels_;
  Interpreter interpreter_;
  std::unique_ptr<LiteRtSession> session_;
  std::string note_;
};

// Turns what `read` finds wrong with a file into an InputError that names it.
auto reading(const std::string& source, const auto& read) {
  const auto refusal = [&](const char* cause) {
    return InputError("{}: cannot run it: {}. Copy or export it again", source, cause);
  };
  try {
    return read();
  } catch (const std::logic_error& error) {
    throw refusal(error.what());
  } catch (const Misfit& error) {
    throw refusal(error.what());
  } catch (const c10::Error& error) {
    throw refusal(error.what_without_backtrace());
  }
}

}  // namespace qat::tflite
