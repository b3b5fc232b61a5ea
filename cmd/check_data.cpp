#include <algorithm>
#include <nlohmann/json.hpp>

#include "cmd/commands.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/launch/cores.h"
#include "core/log/console.h"
#include "data/loader/inspection.h"

namespace qat {
namespace {

using Json = nlohmann::ordered_json;

DataReport inspect_with_bar(const CheckDataArguments& arguments) {
  Console console(true);
  Stopwatch watch;
  std::string label;
  const auto show = [&](const std::string& split, int64_t done, int64_t total) {
    if (std::exchange(label, split) != split) watch.lap();
    const double rate = static_cast<double>(done) / std::max(watch.seconds(), 1e-3);
    console.show_progress({.label = label,
                           .done = done,
                           .total = total,
                           .images_per_s = rate,
                           .seconds_left = seconds_left(watch.seconds(), done, total)});
  };
  return inspect_data(arguments.root, arguments.layout, arguments.val_fraction > 0,
                      arguments.full_scale, cores_for_rank({}), show);
}

struct Balance {
  ClassCount smallest;
  ClassCount largest;
  double ratio = 1;
};

Balance balance_of(const SplitReport& split) {
  if (split.classes.empty()) return {};
  const auto [smallest, largest] = std::ranges::minmax(split.classes, {}, &ClassCount::images);
  return {smallest, largest,
          static_cast<double>(largest.images) / static_cast<double>(smallest.images)};
}

size_t count_bad_files(const DataReport& report) {
  size_t count = 0;
  for (const SplitReport& split : report.splits) count += split.bad_files.size();
  return count;
}

void print_json(const DataReport& report, bool ok) {
  Json json = {{"ok", ok}, {"splits", Json::object()}, {"bad_files", Json::array()}};
  for (const SplitReport& split : report.splits) {
    std::map<std::string, int64_t> counts;
    for (const ClassCount& count : split.classes) counts[count.name] = count.images;
    json["splits"][split.name] = {{"path", split.path.string()},
                                  {"images", split.images},
                                  {"classes", split.classes.size()},
                                  {"imbalance", balance_of(split).ratio},
                                  {"missing_classes", split.missing_classes},
                                  {"unknown_classes", split.unknown_classes},
                                  {"images_per_class", counts}};
    for (const BadFile& file : split.bad_files) {
      json["bad_files"].push_back({{"path", file.path.string()}, {"reason", file.reason}});
    }
  }
  json["problems"] = report.problems;
  json["copies"] = Json::array();
  for (const Copy& copy : report.copies) {
    json["copies"].push_back({{"train", copy.train.string()}, {"val", copy.validation.string()}});
  }
  // In ASCII, since some other characters can drive a terminal.
  fmt::print("{}\n", json.dump(-1, ' ', true, Json::error_handler_t::replace));
}

template <class... Args>
void print_line(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{}\n", printable(fmt::format(format, std::forward<Args>(args)...)));
}

void print_text(const DataReport& report) {
  for (const SplitReport& split : report.splits) {
    const auto [smallest, largest, ratio] = balance_of(split);
    print_line("{}: {} images in {} classes, from {}", split.name, split.images,
               split.classes.size(), split.path.string());
    print_line("  imbalance {:.2f}: from {} images ({}) to {} ({})", ratio, smallest.images,
               smallest.name, largest.images, largest.name);
    if (!split.missing_classes.empty()) {
      print_line("  classes without images: {} ({})", split.missing_classes.size(),
                 first_few(split.missing_classes));
    }
    for (const BadFile& file : split.bad_files) {
      print_line("  bad file: {}: {}", file.path.string(), file.reason);
    }
  }
  for (const Copy& copy : report.copies) {
    print_line("in both splits: {} is a copy of {}", copy.validation.string(), copy.train.string());
  }
  if (!report.copies.empty()) {
    print_line("validation images that training has too, which raises the scores: {}",
               report.copies.size());
  }
  for (const std::string& problem : report.problems) print_line("problem: {}", problem);
  print_line("bad files: {}, other problems: {}", count_bad_files(report), report.problems.size());
}

}  // namespace

int run_check_data(const CheckDataArguments& arguments) {
  const DataReport report = inspect_with_bar(arguments);
  const bool ok = report.problems.empty() && count_bad_files(report) == 0;
  if (arguments.json) {
    print_json(report, ok);
  } else {
    print_text(report);
  }
  return ok ? 0 : kExitBadInput;
}

}  // namespace qat
