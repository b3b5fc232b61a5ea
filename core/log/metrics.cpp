#include "core/log/metrics.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "core/base/text.h"

namespace qat {
namespace {

using Json = nlohmann::ordered_json;

Json row_of(const char* event, const Moment& moment, const Json& fields) {
  Json row = {
      {"event", event}, {"phase", moment.phase}, {"epoch", moment.epoch}, {"step", moment.step}};
  row.update(fields);
  return row;
}

Json fields_of(const Score& score) {
  return {{"images", score.images},
          {"top1", score.top1()},
          {"top5", score.top5()},
          {"balanced_top1", score.balanced_top1}};
}

Json top1_of(const ClassScore& score) { return score.images > 0 ? Json(score.top1()) : Json(); }

std::string to_text(const Moment& moment) {
  return fmt::format("{:<13} epoch {:<3} step {:<6}", moment.phase, moment.epoch, moment.step);
}

}  // namespace

std::string to_json(const TrainRow& row) {
  return row_of("train", row.moment,
                {{"loss", row.loss},
                 {"gradient_norm", row.gradient_norm},
                 {"lr", row.lr},
                 {"step_ms", row.step_ms},
                 {"data_ms", row.data_ms},
                 {"images_per_s", row.images_per_s}})
      .dump();
}

std::string to_json(const EvalRow& row) {
  Json json = row_of("eval", row.moment, {{"model", row.model}});
  json.update(fields_of(row.score));
  json["val_loss"] = row.score.loss;
  Json& by_class = json["class_top1"] = Json::array();
  for (const ClassScore& own : class_scores(row.score, row.classes))
    by_class.push_back(top1_of(own));
  for (const QuantizerFigures& own : row.quantizers) {
    json["quantizers"].push_back({{"name", own.name},
                                  {"low", own.low},
                                  {"high", own.high},
                                  {"clipped_share", own.clipped_share}});
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_json(const Score& score, const std::vector<std::string>& class_names) {
  Json json = fields_of(score);
  for (const ClassScore& own : class_scores(score, std::ssize(class_names))) {
    json["classes"].push_back(
        {{"name", class_names[own.label]}, {"images", own.images}, {"top1", top1_of(own)}});
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::vector<LoggedRow> parse_rows(std::string_view lines) {
  std::vector<LoggedRow> rows;
  for (const auto line : std::views::split(lines, '\n')) {
    Json json = Json::parse(line.begin(), line.end(), nullptr, /*allow_exceptions=*/false);
    if (!json.is_object() || !json["phase"].is_string() || !json["step"].is_number()) continue;
    LoggedRow row = {json["phase"], json["step"], json["model"].is_string() ? json["model"] : ""};
    for (const auto& [field, value] : json.items()) {
      if (value.is_number() && field != "step" && field != "epoch") row.figures[field] = value;
    }
    for (Json& own : json["quantizers"]) {
      if (own.is_object() && own["name"].is_string() && own["low"].is_number() &&
          own["high"].is_number() && own["clipped_share"].is_number()) {
        row.quantizers.push_back({own["name"], own["low"], own["high"], own["clipped_share"]});
      }
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string to_text(const TrainRow& row) {
  return fmt::format("{} loss {:.4f}  lr {:.3g}  {:.0f} images/s", to_text(row.moment), row.loss,
                     row.lr, row.images_per_s);
}

std::string to_text(const EvalRow& row) {
  return fmt::format("{} {:<9} {}  balanced {:.2f}%", to_text(row.moment), row.model,
                     to_text(row.score), row.score.balanced_top1);
}

std::string to_text(const Score& score) {
  return fmt::format("top-1 {:.2f}%  top-5 {:.2f}%  on {} images", score.top1(), score.top5(),
                     score.images);
}

std::vector<std::string> class_table(const Score& score,
                                     const std::vector<std::string>& class_names, size_t most) {
  std::vector<ClassScore> scores = weakest_first(class_scores(score, std::ssize(class_names)));
  if (scores.empty()) return {};
  const size_t present = scores.size();
  scores.resize(std::min(present, most));
  std::vector<std::string> lines = {fmt::format(
      "{:>7} {:>7}  {}", "top-1", "images",
      present > most ? fmt::format("the weakest {} of {} classes", most, present) : "class")};
  for (const ClassScore& own : scores) {
    lines.push_back(fmt::format("{:>6.2f}% {:>7}  {}", own.top1(), own.images,
                                printable(class_names[own.label])));
  }
  lines.push_back(fmt::format("{:>6.2f}% {:>7}  (balanced: the mean over classes)",
                              score.balanced_top1, score.images));
  return lines;
}

std::vector<std::string> summary_table(const std::vector<SummaryRow>& rows) {
  std::vector<std::string> lines = {
      fmt::format("{:<10} {:>7} {:>7} {:>9}  {}", "model", "top-1", "top-5", "size", "file")};
  for (const SummaryRow& row : rows) {
    lines.push_back(fmt::format("{:<10} {:>6.2f}% {:>6.2f}% {:>6.1f} MB  {}", row.model,
                                row.score.top1(), row.score.top5(),
                                static_cast<double>(row.file_bytes) / 1e6, row.file));
  }
  return lines;
}

}  // namespace qat
