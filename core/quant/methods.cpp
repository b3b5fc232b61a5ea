#include "core/quant/methods.h"

#include <array>

#include "core/quant/named.h"

namespace qat {
namespace {

constexpr auto kMethods = std::to_array<QuantizerMethod>({
    {.name = "fixed"},
    // Esser et al., "Learned Step Size Quantization" (2020).
    {.name = "lsq", .observer = "mse", .weight_observer = "mse", .learns_scale = true},
    // Bhalgat et al., "LSQ+" (2020).
    {.name = "lsq_plus",
     .observer = "mse",
     .weight_observer = "mse",
     .learns_scale = true,
     .learns_offset = true},
    // Choi et al., "PACT" (2018).
    {.name = "pact",
     .observer = "mse",
     .weight_observer = "mse",
     .learns_scale = true,
     .learns_offset = true,
     .clips_only = true},
    // TI's, whose clip is estimated and not learned.
    {.name = "pact2", .observer = "percentile", .power_of_two = true},
    // Jain et al., "Trained Quantization Thresholds" (2020).
    {.name = "tqt",
     .observer = "mse",
     .weight_observer = "mse",
     .learns_scale = true,
     .power_of_two = true},
    // Gong et al., "Differentiable Soft Quantization" (2019).
    {.name = "dsq", .has_soft_rounding = true},
    // Zhou et al., "DoReFa-Net" (2016).
    {.name = "dorefa", .tanh_weights = true},
});

// core/step/observers.cpp has a function for each.
constexpr auto kObservers = std::to_array<Observer>({
    {.name = "minmax", .averages = false, .fits_weights = true},
    {.name = "moving_average"},
    {.name = "percentile", .reads_histogram = true},
    {.name = "mse", .reads_histogram = true, .fits_weights = true},
    {.name = "entropy", .reads_histogram = true},
});

}  // namespace

std::vector<std::string> method_names() { return names_in(kMethods); }
std::vector<std::string> observer_names() { return names_in(kObservers); }

std::vector<std::string> weight_observer_names() {
  std::vector<std::string> names = observer_names();
  std::erase_if(names, [](const std::string& name) { return !find_observer(name).fits_weights; });
  return names;
}

const QuantizerMethod& find_method(std::string_view name) {
  return row_named(kMethods, name, "quantizer");
}

const Observer& find_observer(std::string_view name) {
  return row_named(kObservers, name, "observer");
}

}  // namespace qat
