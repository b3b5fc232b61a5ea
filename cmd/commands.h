#pragma once

// One function a subcommand. Each returns the exit code.

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "data/index/layout.h"

namespace qat {

// Where to run. 0 and empty mean not given.
struct LaunchArguments {
  std::string device;
  int nproc = 0;
  int nnodes = 1;
  int node_rank = 0;
  std::string master_addr;
  int master_port = 0;
  std::vector<std::string> argv;  // For the ranks that we start.
};

struct TrainArguments {
  std::filesystem::path recipe;
  std::vector<std::string> overrides;
  std::filesystem::path output;
  bool dry_run = false;
  LaunchArguments launch;
};

struct EvalArguments {
  std::filesystem::path model;
  std::filesystem::path data;
  std::filesystem::path labels;
  ListColumns columns;
  std::vector<std::string> overrides;
  int64_t full_scale = 0;  // If not 0, in place of the model's.
  std::filesystem::path logits;
  int64_t batch_size = 64;
  bool skip_bad_images = false;
  bool json = false;
  LaunchArguments launch;
};

struct PredictArguments {
  std::filesystem::path model;
  std::vector<std::filesystem::path> images;  // Files and folders.
  std::vector<std::string> overrides;
  int64_t top = 3;
  bool skip_bad_images = false;
  bool json = false;
  std::string device;
};

struct TraceArguments {
  std::filesystem::path model;
  std::filesystem::path image;
  std::vector<std::string> overrides;
  std::filesystem::path output;
  std::filesystem::path against;
};

struct ExportArguments {
  std::filesystem::path checkpoint;
  std::filesystem::path output;
  std::string input;  // Empty: as in the run's recipe.
};

struct ReportArguments {
  std::vector<std::filesystem::path> folders;
  std::filesystem::path output;  // For several runs.
  std::filesystem::path data;
  std::filesystem::path labels;
  ListColumns columns;
  int64_t images = 0;
};

struct BenchArguments {
  std::filesystem::path recipe;
  std::vector<std::string> overrides;
  int64_t steps = 0;
  bool json = false;
  LaunchArguments launch;
};

struct CheckDataArguments {
  std::filesystem::path root;
  DataLayout layout;
  double val_fraction = 0;  // 0: not given.
  int64_t full_scale = 0;
  bool json = false;
};

int run_train(const TrainArguments& arguments);
int run_demo(TrainArguments arguments);
int run_eval(const EvalArguments& arguments);
int run_predict(const PredictArguments& arguments);
int run_trace(const TraceArguments& arguments);
int run_export(const ExportArguments& arguments);
int run_report(ReportArguments arguments);
int run_bench(const BenchArguments& arguments);
int run_check_data(const CheckDataArguments& arguments);
int run_doctor(const LaunchArguments& arguments);

}  // namespace qat
