#include "data/codecs/tiff.h"

#include <tiffio.h>

#include <opencv2/core/cvdef.h>
#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "data/codecs/codec.h"

namespace qat {
namespace {

// Four samples of 16 bits at the pixel limit.
constexpr int64_t kMaxBlockBytes = 8 * kMaxPixels;

[[noreturn]] void fail() { throw DecodeError("it is a damaged TIFF, or of a rare kind"); }

class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    const TIFFErrorHandlerExtR keep_quiet = [](TIFF*, void*, const char*, const char*, va_list) {
      return 1;
    };
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_quiet, nullptr);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_quiet, nullptr);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMaxBlockBytes);
    tiff_ = TIFFClientOpenExt(
        "", "r", this, read, read, seek, [](thandle_t) { return 0; }, size, map,
        [](thandle_t, void*, toff_t) {}, options.get());
    if (tiff_ == nullptr) fail();
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;
  ~TiffFile() { TIFFClose(tiff_); }

  [[nodiscard]] TIFF* get() const { return tiff_; }

  // 0 if the tag is absent and has no default. `Stored` is the tag's type in libtiff.
  template <class Stored = uint16_t>
  [[nodiscard]] int64_t field(uint32_t tag) const {
    Stored value = 0;
    TIFFGetFieldDefaulted(tiff_, tag, &value);
    return value;
  }

 private:
  static TiffFile& self(thandle_t handle) { return *static_cast<TiffFile*>(handle); }
  static toff_t size(thandle_t handle) { return self(handle).bytes_.size(); }
  static tmsize_t read(thandle_t handle, void* target, tmsize_t count) {
    TiffFile& file = self(handle);
    if (file.position_ > size(handle)) return 0;
    const size_t copied = file.bytes_.copy(static_cast<char*>(target), count, file.position_);
    file.position_ += copied;
    return static_cast<tmsize_t>(copied);
  }
  static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    toff_t& position = self(handle).position_;
    position = offset + (origin == SEEK_SET ? 0 : origin == SEEK_CUR ? position : size(handle));
    return position;
  }
  static int map(thandle_t handle, void** start, toff_t* length) {
    *start = const_cast<char*>(self(handle).bytes_.data());
    *length = size(handle);
    return 1;
  }

  std::string_view bytes_;
  toff_t position_ = 0;
  TIFF* tiff_ = nullptr;
};

// Returns whether the colours are stored multiplied by alpha. It tells libtiff that they are, which
// would otherwise multiply them.
bool mark_as_multiplied(const TiffFile& file) {
  uint16_t count = 0;
  uint16_t* kinds = nullptr;
  if (TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 || count == 0) {
    return false;
  }
  const bool multiplied = kinds[0] == EXTRASAMPLE_ASSOCALPHA;
  const std::vector<uint16_t> marks(count, EXTRASAMPLE_ASSOCALPHA);
  TIFFSetField(file.get(), TIFFTAG_EXTRASAMPLES, count, marks.data());
  return multiplied;
}

// libtiff's own conversion, which knows palettes, inks and YCbCr, and keeps 8 bits.
void read_as_rgba(const TiffFile& file, Raster& raster) {
  const auto [width, height] = raster.extent;
  const auto pixels = std::make_unique_for_overwrite<uint32_t[]>(width * height);
  // Asking for the file's own orientation leaves the rows as they are stored.
  if (TIFFReadRGBAImageOriented(file.get(), width, height, pixels.get(),
                                static_cast<int>(file.field(TIFFTAG_ORIENTATION)), 1) == 0) {
    fail();
  }
  raster.channels = 4;
  raster.maximum = UINT8_MAX;
  raster.samples.resize(width * height * raster.channels);
  for (size_t at = 0; at < raster.samples.size(); ++at) {
    raster.samples[at] = (pixels[at / 4] >> (8 * (at % 4))) & 0xffU;
  }
}

// Samples of 16 bits are in the host's byte order, and those of 9 to 15 are packed from the top.
uint16_t sample_in(const uint8_t* row, int64_t index, int64_t bits) {
  uint16_t sample = 0;
  if (bits == 16) {
    std::memcpy(&sample, row + 2 * index, sizeof sample);
    return sample;
  }
  for (int64_t bit = index * bits; bit < (index + 1) * bits; ++bit) {
    sample = 2 * sample + ((row[bit / 8] >> (7 - bit % 8)) & 1);
  }
  return sample;
}

// The first `channels` samples of each pixel, from strips or tiles, with the channels together or
// apart. `sample_at` takes a row and an index.
template <class Sample>
std::vector<Sample> read_samples(const TiffFile& file, ImageSize extent, int64_t channels,
                                 const auto& sample_at) {
  TIFF* tiff = file.get();
  const auto [width, height] = extent;
  const int64_t stored = file.field(TIFFTAG_SAMPLESPERPIXEL);
  const bool apart = file.field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const ImageSize block =
      tiled ? ImageSize{file.field<uint32_t>(TIFFTAG_TILEWIDTH),
                        file.field<uint32_t>(TIFFTAG_TILELENGTH)}
            : ImageSize{width, std::min(file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height)};
  const int64_t block_bytes = tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
  if (stored < channels || block_bytes < 1 || block_bytes > kMaxBlockBytes) fail();
  const int64_t row_bytes = block_bytes / block.height;
  const auto bytes = std::make_unique_for_overwrite<uint8_t[]>(block_bytes);

  std::vector<Sample> samples(width * height * channels);
  const int64_t together = apart ? 1 : channels;
  const auto read_block = [&](int64_t left, int64_t top, int64_t plane) {
    const int64_t rows = std::min(block.height, height - top);
    const int64_t length =
        tiled ? TIFFReadTile(tiff, bytes.get(), left, top, 0, plane)
              : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), bytes.get(), -1);
    if (length < rows * row_bytes) fail();
    for (int64_t y = 0; y < rows; ++y) {
      for (int64_t x = 0; x < std::min(block.width, width - left); ++x) {
        Sample* pixel = &samples[((top + y) * width + left + x) * channels + plane];
        for (int64_t at = 0; at < together; ++at) {
          pixel[at] = sample_at(&bytes[y * row_bytes], apart ? x : x * stored + at);
        }
      }
    }
  };
  for (int64_t plane = 0; plane < channels; plane += together) {
    for (int64_t top = 0; top < height; top += block.height) {
      for (int64_t left = 0; left < width; left += block.width) read_block(left, top, plane);
    }
  }
  return samples;
}

// Of 9 to 16 bits.
void read_deep(const TiffFile& file, int64_t colours, int64_t bits, Raster& raster) {
  raster.channels = std::clamp(file.field(TIFFTAG_SAMPLESPERPIXEL), colours, colours + 1);
  raster.maximum = (1 << bits) - 1;
  raster.samples = read_samples<uint16_t>(
      file, raster.extent, raster.channels,
      [&](const uint8_t* row, int64_t index) { return sample_in(row, index, bits); });
  if (file.field(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_INT &&
      std::ranges::max(raster.samples) > raster.maximum / 2) {
    throw DecodeError("it has samples below 0");
  }
}

template <class Stored>
float widened(const uint8_t* row, int64_t index) {
  Stored sample;
  std::memcpy(static_cast<void*>(&sample), row + sizeof sample * index, sizeof sample);
  return static_cast<float>(sample);
}

auto* wide_reader(int64_t number_format, int64_t bits) {
  const bool is_float = number_format == SAMPLEFORMAT_IEEEFP;
  if (is_float && bits == 16) return widened<cv::hfloat>;
  if (is_float && bits == 32) return widened<float>;
  if (is_float && bits == 64) return widened<double>;
  if (number_format == SAMPLEFORMAT_INT && bits == 32) return widened<int32_t>;
  if (number_format == SAMPLEFORMAT_UINT && bits == 32) return widened<uint32_t>;
  throw DecodeError(
      "a TIFF's samples must be whole numbers of up to 16 bits or of 32, or floats of 16, 32 or "
      "64");
}

// Floats and 32 bits, without any alpha. Returns DecodedTiff::wide_peak.
double read_wide(const TiffFile& file, int64_t colours, int64_t bits, int64_t full_scale,
                 Raster& raster) {
  // Resampling rings a little past black and white.
  constexpr double kOvershoot = 0.25;
  // Below four levels of 255, nothing of a picture is left.
  constexpr double kDimmestFloat = 1.0 / 64;
  const int64_t number_format = file.field(TIFFTAG_SAMPLEFORMAT);
  std::vector<float> values =
      read_samples<float>(file, raster.extent, colours, wide_reader(number_format, bits));
  // Maps mark missing data so.
  std::ranges::replace_if(values, [](float value) { return !std::isfinite(value); }, 0.0F);
  const auto [lowest, peak] = std::ranges::minmax(values);
  const double usual = number_format == SAMPLEFORMAT_IEEEFP
                           ? 1
                           : (number_format == SAMPLEFORMAT_INT ? INT32_MAX : UINT32_MAX);
  const double dimmest = usual == 1 ? kDimmestFloat : usual / 4;
  const bool is_usual = peak <= usual * (1 + kOvershoot) && (peak >= dimmest || peak == 0);
  const double white =
      full_scale != 0 ? static_cast<double>(full_scale) : (is_usual ? usual : peak);
  if (lowest < -kOvershoot * white) throw DecodeError("it has samples far below 0, which is black");
  raster = {
      .extent = raster.extent, .channels = colours, .maximum = UINT16_MAX, .fills_range = true};
  raster.samples.resize(values.size());
  std::ranges::transform(values, raster.samples.begin(), [&](float value) {
    return std::lrint(std::clamp(value / white, 0.0, 1.0) * UINT16_MAX);
  });
  return full_scale != 0 || is_usual ? 0 : peak;
}

// GDAL and tifffile call three bands grey unless they are told otherwise.
int64_t colours_of(const TiffFile& file) {
  const int64_t bands = file.field(TIFFTAG_SAMPLESPERPIXEL);
  if (file.field(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_RGB || bands == kImageChannels)
    return kImageChannels;
  if (bands > kImageChannels)
    throw DecodeError("it has {} bands, and does not say which are red, green and blue", bands);
  return 1;
}

void divide_by_alpha(Raster& raster) {
  for (int64_t at = 0; at < std::ssize(raster.samples); at += raster.channels) {
    const int64_t alpha = raster.samples[at + raster.channels - 1];
    for (int64_t colour = at; colour < at + raster.channels - 1; ++colour) {
      uint16_t& sample = raster.samples[colour];
      sample = alpha == 0 ? 0 : std::min(sample * raster.maximum / alpha, raster.maximum);
    }
  }
}

}  // namespace

DecodedTiff decode_tiff(std::string_view bytes, int64_t full_scale, Raster& raster) {
  const TiffFile file(bytes);
  raster.extent = {file.field<uint32_t>(TIFFTAG_IMAGEWIDTH),
                   file.field<uint32_t>(TIFFTAG_IMAGELENGTH)};
  check_pixel_limit(raster.extent);
  if (raster.extent.width == 0 || raster.extent.height == 0) fail();
  const int64_t bits = file.field(TIFFTAG_BITSPERSAMPLE);
  const bool is_wide = bits > 16 || file.field(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_IEEEFP;
  const bool multiplied = mark_as_multiplied(file);
  const int64_t space = file.field(TIFFTAG_PHOTOMETRIC);
  DecodedTiff decoded = {static_cast<int>(file.field(TIFFTAG_ORIENTATION))};
  if (bits <= 8 || space > PHOTOMETRIC_RGB) {
    read_as_rgba(file, raster);
  } else {
    if (is_wide) {
      decoded.wide_peak = read_wide(file, colours_of(file), bits, full_scale, raster);
    } else {
      read_deep(file, colours_of(file), bits, raster);
    }
    if (space == PHOTOMETRIC_MINISWHITE) {
      for (int64_t at = 0; at < std::ssize(raster.samples); at += raster.channels) {
        raster.samples[at] = raster.maximum - raster.samples[at];
      }
    }
  }
  if (multiplied && raster.channels % 2 == 0) divide_by_alpha(raster);
  return decoded;
}

}  // namespace qat
