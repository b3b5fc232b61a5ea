// classify int8.onnx IMAGE...   The file must have export.input: uint8.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <opencv2/imgcodecs.hpp>

namespace {

// Resizes the rows as Pillow does, which cv::resize does not, and returns them as columns.
cv::Mat resize_and_turn(const cv::Mat& image, int width, bool cubic) {
  const double scale = static_cast<double>(image.cols) / width;
  const double stretch = std::max(scale, 1.0);
  const double reach = stretch * (cubic ? 2 : 1);
  cv::Mat result(width, image.rows, CV_8UC3);
  for (int x = 0; x < width; ++x) {
    const double centre = (x + 0.5) * scale;
    const int first = std::max(static_cast<int>(std::lround(centre - reach)), 0);
    std::vector<double> weights;
    for (int i = first; i < std::min<long>(std::lround(centre + reach), image.cols); ++i) {
      const double d = std::abs(i - centre + 0.5) / stretch;
      const double keys = d < 1 ? (1.5 * d - 2.5) * d * d + 1 : -0.5 * (((d - 5) * d + 8) * d - 4);
      weights.push_back(cubic ? keys : std::max(1 - d, 0.0));
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight = std::round(weight / total * 0x1p22) / 0x1p22;
    for (int y = 0; y < image.rows; ++y) {
      cv::Vec3d sum = cv::Vec3d::all(0.5);
      const auto* pixel = image.ptr<cv::Vec3b>(y, first);
      for (const double weight : weights) sum += cv::Vec3d(*pixel++) * weight;
      result.at<cv::Vec3b>(x, y) =
          cv::Vec3d(std::floor(sum[0]), std::floor(sum[1]), std::floor(sum[2]));
    }
  }
  return result;
}

// Its grey is Pillow's, which cv::cvtColor misses by a level now and then.
cv::Mat in_channels(cv::Mat rgb, const std::string& channels) {
  if (channels == "bgr") {
    for (cv::Vec3b& pixel : cv::Mat3b(rgb)) std::swap(pixel[0], pixel[2]);
  }
  if (channels != "grey") return rgb;
  cv::Mat grey(rgb.size(), CV_8U);
  std::transform(rgb.begin<cv::Vec3b>(), rgb.end<cv::Vec3b>(), grey.data,
                 [](const cv::Vec3b& pixel) {
                   return (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16;
                 });
  return grey;
}

cv::Size size_in(const nlohmann::json& size) { return {size.back(), size.front()}; }

cv::Mat read_pixels(const char* path, const nlohmann::json& steps) {
  const int upright = steps.value("exif_rotation", false) ? 0 : cv::IMREAD_IGNORE_ORIENTATION;
  const cv::Mat image = cv::imread(path, cv::IMREAD_COLOR_RGB | upright);
  if (image.empty()) throw std::runtime_error(std::string("cannot read ") + path);
  const cv::Size size = size_in(steps.at("image_size"));
  const cv::Size box = size_in(steps.at("resize_size"));
  const std::string mode = steps.value("crop_mode", "center");
  if (mode == "border" || box.width < size.width || box.height < size.height)
    throw std::runtime_error("this caller does not pad images");
  const int width =
      std::max(box.width, mode == "squash" ? 0 : box.height * image.cols / image.rows);
  const int height =
      std::max(box.height, mode == "squash" ? 0 : box.width * image.rows / image.cols);
  const bool cubic = steps.at("interpolation") == "bicubic";
  const cv::Point corner(cvRound((width - size.width) / 2.0),
                         cvRound((height - size.height) / 2.0));
  const cv::Mat resized = resize_and_turn(resize_and_turn(image, width, cubic), height, cubic);
  return in_channels(resized({corner, size}).clone(), steps.value("channels", "rgb"));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: classify int8.onnx IMAGE...");
  const Ort::Env environment;
  Ort::Session session(environment, argv[1], Ort::SessionOptions());
  const Ort::AllocatorWithDefaultOptions allocator;
  const auto text =
      session.GetModelMetadata().LookupCustomMetadataMapAllocated("qat_train.model", allocator);
  const auto card = nlohmann::json::parse(text ? text.get() : "");
  const std::vector<std::string> classes = card.at("class_names");
  const char* const names[] = {"images", "logits"};
  for (int i = 2; i < argc; ++i) {
    const cv::Mat pixels = read_pixels(argv[i], card.at("preprocessing"));
    const int64_t shape[] = {1, pixels.rows, pixels.cols, pixels.channels()};
    const auto input = Ort::Value::CreateTensor(allocator.GetInfo(), pixels.data,
                                                pixels.total() * pixels.channels(), shape, 4);
    const auto outputs = session.Run(Ort::RunOptions(), &names[0], &input, 1, &names[1], 1);
    const auto* logits = outputs[0].GetTensorData<float>();
    std::cout << argv[i] << '\t'
              << classes[std::max_element(logits, logits + classes.size()) - logits] << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
