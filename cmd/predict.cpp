#include <nlohmann/json.hpp>

#include "cmd/launch.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/launch/cores.h"
#include "core/log/console.h"
#include "core/run/evaluation/saved_model.h"
#include "core/sources/folder_source.h"
#include "data/index/indexing.h"
#include "data/index/listing.h"

namespace qat {
namespace {

constexpr int64_t kImagesAtOnce = 32;

struct Guess {
  std::string name;
  double probability;
};

ImageFolder find_images(const std::vector<std::filesystem::path>& paths) {
  ImageFolder images("");
  for (const std::filesystem::path& path : paths) {
    std::error_code ignored;
    if (!std::filesystem::exists(path, ignored)) {
      throw InputError("{}: there is no such file or folder. Check the path", path.string());
    }
    if (!std::filesystem::is_directory(path)) {
      images.add(path.native(), 0);
      continue;
    }
    const Listing listing = list_under(path, "");
    if (listing.images.empty() && listing.other_pictures.empty()) {
      throw InputError("{}: this folder has no images. Check the path", path.string());
    }
    for (const std::string& name : listing.images) images.add((path / name).native(), 0);
    for (const std::string& name : listing.other_pictures)
      images.leave_out({path / name, kOtherKind});
  }
  return images;
}

// Of two equal scores the earlier class comes first, as in eval.
std::vector<Guess> guesses_of(const SavedModel& model, const at::Tensor& scores, int64_t top) {
  const at::Tensor wide = scores.to(at::kDouble);
  const bool are_probabilities = model.kind == kForeignKind && wide.min().item<double>() >= 0 &&
                                 std::abs(wide.sum().item<double>() - 1) < 0.02;
  const at::Tensor probabilities = are_probabilities ? wide : wide.softmax(0);
  const at::Tensor order = wide.argsort(/*stable=*/true, 0, /*descending=*/true);
  std::vector<Guess> guesses;
  for (const int64_t label :
       std::span(order.const_data_ptr<int64_t>(), std::min(top, model.outputs))) {
    const ClassNames& names = model.card.class_names;
    guesses.push_back({names.empty() ? std::to_string(label) : names[label],
                       probabilities.const_data_ptr<double>()[label]});
  }
  return guesses;
}

std::string as_json(const std::string& path, const std::vector<Guess>& guesses) {
  nlohmann::ordered_json json = {{"path", path}};
  for (const Guess& guess : guesses)
    json["top"].push_back({{"class", guess.name}, {"probability", guess.probability}});
  return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

std::string as_line(const std::string& path, const std::vector<Guess>& guesses) {
  std::string line = printable(path);
  for (const Guess& guess : guesses)
    line += fmt::format("\t{}\t{:.1f}%", printable(guess.name), 100 * guess.probability);
  return line;
}

}  // namespace

int run_predict(const PredictArguments& arguments) {
  const ImageFolder images = find_images(arguments.images);
  const BadImages bad_images = arguments.skip_bad_images ? BadImages::kSkip : BadImages::kStop;
  const std::string left_out = account_for_left_out(images, bad_images);
  const Machine machine = machine_for_scoring(single_device(arguments.device), cores_for_rank({}));
  const SavedModel model = load_saved_model(arguments.model, arguments.overrides, machine);
  Console console(true);
  if (!left_out.empty()) console.say("warning: " + left_out);
  if (!model.note.empty()) console.say(model.note);

  // In a larger batch, a skipped image would not be known.
  const int64_t batch_size = arguments.skip_bad_images ? 1 : kImagesAtOnce;
  const BatchPlan plan = plan_validation(images.size(), batch_size, 0, 1);
  const Preprocessing& preprocessing = model.card.preprocessing;
  Loader loader(images, {preprocessing, std::nullopt, batch_size, machine.cores, bad_images});
  loader.start(plan);
  std::string json;
  for (const std::vector<PlannedImage>& planned : plan) {
    const Batch batch = loader.next().value_or(Batch());
    for (const std::string& reason : loader.take_skipped())
      console.say("warning: skipped " + reason);
    if (batch.size == 0) continue;
    const at::Tensor scores = model.classifier(as_tensors(batch).images);
    for (int64_t i = 0; i < batch.size; ++i) {
      const std::string path = images.path(planned[i].index);
      const std::vector<Guess> guesses = guesses_of(model, scores[i], arguments.top);
      if (arguments.json) {
        json += (json.empty() ? "" : ",") + as_json(path, guesses);
      } else {
        fmt::print("{}\n", as_line(path, guesses));
      }
    }
  }
  if (arguments.json) fmt::print("{{\"predictions\":[{}]}}\n", json);
  return 0;
}

}  // namespace qat
