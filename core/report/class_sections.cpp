#include "core/report/class_sections.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <map>

#include "core/report/page.h"

namespace qat {
namespace {

constexpr size_t kMostInMatrix = 20;

// How often each label got each prediction.
using Confusions = std::map<std::pair<int64_t, int64_t>, int64_t>;

// All classes if they fit, and else those of the commonest mistakes, each beside its partner.
std::vector<int64_t> classes_to_show(const Confusions& confusions, size_t classes) {
  std::vector<int64_t> shown;
  if (classes <= kMostInMatrix) {
    while (shown.size() < classes) shown.push_back(std::ssize(shown));
    return shown;
  }
  std::vector<std::pair<Confusions::key_type, int64_t>> pairs(confusions.begin(), confusions.end());
  std::ranges::stable_sort(pairs, std::greater(), [](const auto& entry) {
    return std::pair(entry.first.first != entry.first.second, entry.second);
  });
  for (const auto& [pair, count] : pairs) {
    for (const int64_t label : {pair.first, pair.second}) {
      if (label != kNoClass && shown.size() < kMostInMatrix &&
          std::ranges::count(shown, label) == 0)
        shown.push_back(label);
    }
  }
  return shown;
}

Html matrix(const Confusions& confusions, const std::vector<ClassScore>& scores,
            const std::vector<std::string>& names) {
  const std::vector<int64_t> shown = classes_to_show(confusions, names.size());
  const bool is_part = shown.size() < names.size();
  Html head;
  Html rows;
  for (const int64_t label : shown) {
    head += Html(R"(<th title="{0}"><span>{0}</span>)", names[label]);
    rows += Html(R"(<tr><th title="{0}"><span>{0}</span>)", names[label]);
    const int64_t images = scores[label].images;
    int64_t rest = images;
    const auto cell = [&](int64_t count, bool is_right) {
      if (count == 0) return Html("<td>");
      return Html(R"(<td class="{}" style="--share: {:.0f}%">{})", is_right ? "right" : "wrong",
                  12 + 0.5 * Score{images, count}.top1(), count);
    };
    for (const int64_t predicted : shown) {
      const auto found = confusions.find({label, predicted});
      const int64_t count = found == confusions.end() ? 0 : found->second;
      rows += cell(count, predicted == label);
      rest -= count;
    }
    if (is_part) rows += cell(rest, false);
  }
  if (is_part) head += Html("<th><span>(any other)</span>");
  return Html(
      R"(<div class="scroll"><table id="confusions"><thead><tr><td>{}<tbody>{}</table></div>)"
      R"(<p class="note">A row is a label, and a column what the model says. {})",
      head, rows,
      is_part ? fmt::format("Of {} classes, these are the {} in the commonest mistakes.",
                            names.size(), shown.size())
              : "");
}

Html class_rows(const Confusions& confusions, const std::vector<ClassScore>& scores,
                const std::vector<std::string>& names) {
  std::vector<std::pair<int64_t, int64_t>> rivals(names.size());
  for (const auto& [pair, count] : confusions) {
    const auto [label, predicted] = pair;
    if (predicted != label && predicted != kNoClass && count > rivals[label].second)
      rivals[label] = {predicted, count};
  }
  Html rows;
  for (const ClassScore& own : weakest_first(scores)) {
    const auto [rival, count] = rivals[own.label];
    rows += Html(
        R"(<tr><td class="text">{0}<td class="text">{1}<td>{2}<td class="bar" style="--share: {3:.1f}%">{3:.1f}%)",
        names[own.label], count > 0 ? fmt::format("{} ({})", names[rival], count) : "", own.images,
        own.top1());
  }
  return rows;
}

Html gallery(const Comparison& comparison, bool only_int8s) {
  Html figures;
  for (const Mistake& mistake : comparison.mistakes) {
    if (mistake.is_only_int8s != only_int8s) continue;
    figures += Html(
        R"(<figure><img alt="{0}" src="data:image/jpeg;base64,{1}">)"
        R"(<figcaption>{2}, taken for {3} ({4:.0f}%)<div class="note">{0}</div></figcaption></figure>)",
        mistake.file, absl::Base64Escape(mistake.thumbnail), mistake.label, mistake.by_int8,
        100 * mistake.probability);
  }
  if (figures.markup().empty()) return Html("<p>There are none.");
  return Html(R"(<div class="gallery" id="{}">{}</div>)", only_int8s ? "int8-mistakes" : "mistakes",
              figures);
}

}  // namespace

Html classes_section(const Score& score, const std::vector<std::string>& names) {
  if (score.labels.empty()) return {};
  Confusions confusions;
  for (size_t image = 0; image < score.labels.size(); ++image)
    ++confusions[{score.labels[image], score.predictions[image]}];
  const std::vector<ClassScore> scores = class_scores(score, std::ssize(names));
  return Html(
      "<h2>Classes</h2><p>Balanced top-1, the mean over the classes, is {:.2f}%.</p>{}"
      "<details{}><summary>Each class, the weakest first</summary>{}</details>",
      score.balanced_top1, matrix(confusions, scores, names),
      names.size() <= kMostInMatrix ? " open" : "",
      table("by-class", {"Class", "Most often taken for", "Images", "Top-1"}, 2,
            class_rows(confusions, scores, names)));
}

Html mistakes_section(const Comparison& comparison) {
  return Html(
      R"(<h2>The worst mistakes</h2><p class="note">Of {} validation images, as the model sees them: those )"
      "that both models get wrong, and int8 is surest of. A wrong label often shows here.</p>{}"
      "<h2>Mistakes that only the int8 model makes</h2>{}",
      comparison.images, gallery(comparison, false), gallery(comparison, true));
}

}  // namespace qat
