#pragma once

// What happens to a channel once a pass has summed over its rows. Each finisher has two steps, with
// room for an exchange among ranks in between.

#include "core/kernels/arithmetic/elements.h"

namespace qat {

struct SumPair {
  double first = 0;
  double second = 0;
};

// Its sums are of (x - pivot) and its square, where the pivot is the channel's first value. Float
// sums of plain squares would lose a variance that is small beside the mean.
template <class T>
struct NormFinisher {
  Epilogue epilogue;
  BatchStatistics norm;
  // The host divides, since a GPU does that in software for doubles.
  double per_row = 1.0 / static_cast<double>(norm.total_rows);
  float unbiasing = static_cast<float>(norm.total_rows > 1 ? 1 / (1 - per_row) : 1);

  [[nodiscard]] QAT_HOST_DEVICE SumPair local(int channel, SumPair sums) const {
    const double pivot = static_cast<float>(static_cast<const T*>(epilogue.convolution)[channel]);
    const auto rows = static_cast<double>(epilogue.rows);
    return {sums.first + rows * pivot, sums.second + pivot * (2 * sums.first + rows * pivot)};
  }

  QAT_HOST_DEVICE void global(int channel, SumPair sums) const {
    const ChannelArrays& arrays = epilogue.arrays;
    const int c = epilogue.first_channel + channel;
    const double stored_mean = sums.first * per_row;
    const auto stored_variance =
        static_cast<float>(sums.second * per_row - stored_mean * stored_mean);

    const float to_real = arrays.unfold[c] * unit_of(epilogue.input_grid);
    const float mean = static_cast<float>(stored_mean) * to_real;
    const float variance = larger(stored_variance, 0) * to_real * to_real;
    const float inverse_deviation = 1 / sqrtf(variance + norm.eps);
    const float factor = arrays.gamma[c] * inverse_deviation;
    arrays.gain[c] = factor * arrays.unfold[c];
    arrays.shift[c] = arrays.beta[c] - factor * mean;
    arrays.mean[c] = static_cast<float>(stored_mean);
    arrays.inverse_deviation[c] = inverse_deviation * to_real;

    arrays.batch_mean[c] += norm.statistics_weight * mean;
    arrays.batch_variance[c] += norm.statistics_weight * variance * unbiasing;
  }
};

// Its sums are of the affine value's gradient, and of that times (stored convolution - mean).
// The mean is 0 unless batch norm is live.
struct GradientFinisher {
  ChannelArrays arrays;
  int first_channel;
  int64_t total_rows;  // 0 unless batch norm is live.

  [[nodiscard]] QAT_HOST_DEVICE SumPair local(int channel, SumPair sums) const {
    const int c = first_channel + channel;
    const double moment = total_rows > 0 ? sums.second * arrays.inverse_deviation[c] : sums.second;
    arrays.gradient_sum[c] = static_cast<float>(sums.first);
    arrays.gradient_moment[c] = static_cast<float>(moment);
    return {sums.first, moment};
  }

  QAT_HOST_DEVICE void global(int channel, SumPair sums) const {
    if (total_rows == 0) return;
    const int c = first_channel + channel;
    const float per_row = -arrays.gain[c] / static_cast<float>(total_rows);
    const float slope = per_row * static_cast<float>(sums.second) * arrays.inverse_deviation[c];
    arrays.slope[c] = slope;
    arrays.offset[c] = per_row * static_cast<float>(sums.first) - slope * arrays.mean[c];
  }
};

}  // namespace qat
