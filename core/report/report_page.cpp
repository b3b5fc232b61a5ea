#include "core/report/report_page.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/report/chart.h"
#include "core/report/class_sections.h"
#include "core/report/page.h"

namespace qat {
namespace {

constexpr size_t kChangesShown = 20;

Html verdict_section(const RunVerdict& verdict) {
  if (verdict.headline.empty()) return {};
  Html reasons;
  for (const std::string& reason : verdict.reasons) reasons += Html("<li>{}", reason);
  return Html(
      R"(<section id="verdict"><p><strong>Verdict: {}</strong><ul>{}</ul><p><strong>Next:</strong> {}</section>)",
      verdict.headline, reasons, verdict.next);
}

Html runtime_cells(const Findings& findings, std::string_view model) {
  if (!findings.comparison || (model != "float" && model != "int8")) return Html("<td><td>");
  const RuntimeFinding& found =
      model == "float" ? findings.comparison->float_model : findings.comparison->int8_model;
  return Html("<td>{:.2f} MB<td>{:.2f} ms", static_cast<double>(found.bytes) / 1e6,
              found.latency_ms);
}

Html models_section(const Findings& findings) {
  Html rows;
  for (const std::string model : {"float", "unquantized", "simulated", "int8"}) {
    const auto found = findings.scores.find(model);
    const bool scored = found != findings.scores.end();
    if (!scored && (!findings.comparison || model == "unquantized")) continue;
    int64_t step = 0;
    for (const LoggedRow& row : findings.rows) {
      if (row.model == model) step = row.step;
    }
    const Html scores = scored ? Html("<td>{:.2f}%<td>{:.2f}%<td>{}<td>{}", found->second.top1(),
                                      found->second.top5(), found->second.images, step)
                               : Html("<td><td><td><td>");
    rows += Html(R"(<tr><td class="text">{}{}{})", model, scores, runtime_cells(findings, model));
  }
  Html html(
      "<h2>Models</h2>{}",
      table("models", {"Model", "Top-1", "Top-5", "Images", "At step", "File size", "Latency"}, 1,
            rows));
  for (const std::string& sentence : findings.diagnosis.sentences) html += Html("<p>{}", sentence);
  if (!findings.comparison) return html += Html("<p>QAT has not begun, so there is no int8 model.");
  html += Html(R"(<p>{})", findings.widths);
  const Comparison& found = *findings.comparison;
  return html += Html(R"(<p class="note">Latency is the median for one image in {}, )"
                      "on one CPU thread of the host that wrote this report. {}{}",
                      found.library,
                      found.is_target_runtime
                          ? ""
                          : "That only stands in for the target's runtime, so the figure says "
                            "nothing of the target's own speed.",
                      found.float_library == found.library
                          ? ""
                          : " The float model ran in " + found.float_library + ".");
}

Series series_of(const Findings& findings, const std::string& field, const std::string& model) {
  Series series = {.name = model.empty() ? field : model};
  for (const LoggedRow& row : findings.rows) {
    const auto value = row.figures.find(field);
    if (row.model != model || value == row.figures.end()) continue;
    series.points.push_back({static_cast<double>(row.step), value->second});
  }
  return series;
}

Html curves_section(const Findings& findings) {
  std::vector<PhaseSpan> phases;
  for (const LoggedRow& row : findings.rows) {
    if (phases.empty() || phases.back().name != row.phase) phases.push_back({row.phase});
    phases.back().last_step = static_cast<double>(row.step);
  }
  const auto top1 = [&](const char* model) { return series_of(findings, "top1", model); };
  return Html(
      R"(<h2>Training</h2><div class="charts">{}{}</div>)",
      line_chart("Training loss", {series_of(findings, "loss", "")}, phases),
      line_chart("Validation top-1, %",
                 {top1("float"), top1("unquantized"), top1("simulated"), top1("int8")}, phases));
}

std::string decibels(std::optional<double> ratio) {
  if (!ratio || std::isnan(*ratio)) return "";
  return std::isinf(*ratio) && *ratio > 0 ? "exact" : fmt::format("{:.1f}", *ratio);
}

std::string to_text(const std::optional<Interval>& interval) {
  return interval ? fmt::format("{:.3g} to {:.3g}", interval->low, interval->high) : "";
}

Html layer_row(const LayerFinding& layer, double percent) {
  const auto bits = [](int count) { return count > 0 ? std::to_string(count) : "-"; };
  return Html(R"(<tr><td class="text">{0}<td class="text">{1}<td>{2} / {3})"
              R"(<td class="bar" style="--share: {4:.1f}%">{4:.1f}%{12}<td>{5:.1e})"
              "<td>{6}<td>{7}<td>{8}<td>{9}<td>{10}<td>{11}",
              layer.name, layer.type, bits(layer.weight_bits), bits(layer.activation_bits), percent,
              layer.cost.divergence, to_text(layer.range), to_text(layer.seen),
              layer.range ? fmt::format("{:.3f}%", 100 * layer.clipped_share) : "",
              decibels(layer.weight_snr), decibels(layer.own_snr), decibels(layer.model_snr),
              layer.is_estimate ? " est." : "");
}

Html as_yaml(const std::vector<std::string>& rules) {
  Html lines("quantization:\n  rules:{}", rules.empty() ? " []" : "");
  for (const std::string& rule : rules) lines += Html("\n    - {}", rule);
  return lines;
}

Html budget_section(const Findings& findings) {
  const WidthChoice& choice = findings.budget;
  if (choice.curve.empty()) return {};
  Series floats = {"float"};
  Series top1 = {"simulated"};
  Series divergence = {"simulated"};
  Html rows;
  for (const WidthOption& option : choice.curve) {
    const double size = static_cast<double>(option.bytes) / 1e6;
    floats.points.push_back({size, choice.float_top1});
    top1.points.push_back({size, option.top1});
    divergence.points.push_back({size, option.divergence});
    rows += Html(R"(<tr><td class="text">{}<td>{:.3f} MB<td>{}<td>{:.2f}%<td>{:.2g})",
                 &option == &choice.curve[choice.chosen] ? "chosen" : "", size,
                 option.narrow.size(), option.top1, option.divergence);
  }
  return Html(
      R"(<h2>Size against accuracy</h2><div class="charts">{}{}</div>{})"
      R"(<p class="note">On {} training images that the passes had not seen, after quick )"
      "rounding. The chosen model then went through all of the run's passes and phases."
      "<details><summary>The choice, as rules</summary><pre id=\"chosen\">{}</pre></details>",
      size_chart("Top-1, %", {floats, top1}), size_chart("KL divergence from float", {divergence}),
      table("budget", {"", "Size", "Layers of 4 bits", "Top-1", "KL"}, 1, rows), choice.images,
      as_yaml(findings.chosen_rules));
}

Html rules_part(const Findings& findings) {
  if (findings.rules.empty()) return {};
  return Html(
      "<p>If the int8 model loses too much, give the costliest layers more bits. Paste "
      "this over any rules in the recipe, and train into a new folder. Layers of over 8 "
      "bits run slower."
      "<pre id=\"rules\">{}</pre>",
      as_yaml(findings.rules));
}

Html layers_section(const Findings& findings) {
  if (findings.layers.empty()) return {};
  double total = 0;
  for (const LayerFinding& layer : findings.layers) total += layer.cost.squared_error;
  Html rows;
  for (const LayerFinding& layer : findings.layers) {
    rows += layer_row(layer, total > 0 ? 100 * layer.cost.squared_error / total : 0);
  }
  return Html(
      "<h2>What quantizing each layer costs</h2>{}"
      R"(<p class="note">On {} validation images, each layer is quantized alone in the )"
      "trained model. Cost is its share of the squared error that this gives the logits, and est. "
      "marks an estimate. "
      "Signal-to-noise ratios (SNR) are in dB: of its weights, of its output from float "
      "inputs, and of its output within the whole quantized model.{}</p>{}",
      rules_part(findings), findings.probed_images,
      findings.lacks_float_weights
          ? " The passes chose the codes of the weights under 7 bits, so these costs leave those "
            "weights out. quantization.budget measures which of them need more bits."
          : "",
      table("layers",
            {"Layer", "Type", "Bits of weights / output", "Cost", "KL", "Range", "Values seen",
             "Clipped", "SNR of weights", "SNR alone", "SNR in model"},
            2, rows));
}

Html changes_section(const Comparison& comparison) {
  const std::span changes = comparison.changes;
  Html html(
      "<h2>Changed predictions</h2><p>Of {} validation images, int8 gives {} another class "
      "than float does. Its mean KL divergence from float is {:.2g}.</p>",
      comparison.images, changes.size(), comparison.divergence);
  if (changes.empty()) return html;
  Html rows;
  for (const ChangedPrediction& change : changes.first(std::min(changes.size(), kChangesShown))) {
    rows += Html("<tr><td>{}<td>{}<td>{}<td>{}", change.file, change.label, change.by_float,
                 change.by_int8);
  }
  html += table("changes", {"Image", "Label", "Float says", "int8 says"}, 0, rows);
  if (changes.size() <= kChangesShown) return html;
  return html += Html(R"(<p class="note">These are the first {}.)", kChangesShown);
}

Html run_section(const Findings& findings) {
  Html classes;
  for (const std::string& name : findings.class_names) classes += Html("<li>{}</li>", name);
  return Html(
      "<h2>The run</h2><details><summary>Recipe</summary><pre>{}</pre></details>"
      R"(<details><summary>Classes</summary><ol id="classes" start="0">{}</ol></details>)",
      findings.recipe, classes);
}

}  // namespace

std::string report_page(const Findings& findings) {
  Html page(R"(<p class="note">Target {}, {} classes, {} after {} steps.</p>)", findings.target,
            findings.class_names.size(), findings.complete ? "complete" : "not yet complete",
            findings.steps);
  page += verdict_section(findings.verdict);
  page += models_section(findings);
  page += budget_section(findings);
  page += curves_section(findings);
  page += classes_section(findings.handed, findings.class_names);
  if (findings.comparison) page += mistakes_section(*findings.comparison);
  page += layers_section(findings);
  if (findings.comparison) page += changes_section(*findings.comparison);
  page += run_section(findings);
  return whole_page(findings.architecture, page);
}

}  // namespace qat
