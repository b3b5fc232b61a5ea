#include "data/codecs/tiff.h"

#include <tiffio.h>

#include <algorithm>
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

// Grey or RGB of 9 to 16 bits, in strips or tiles, with the channels together or apart.
void read_deep(const TiffFile& file, int64_t colours, int64_t bits, Raster& raster) {
  TIFF* tiff = file.get();
  const auto [width, height] = raster.extent;
  const int64_t stored = file.field(TIFFTAG_SAMPLESPERPIXEL);
  const bool apart = file.field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const ImageSize block =
      tiled ? ImageSize{file.field<uint32_t>(TIFFTAG_TILEWIDTH),
                        file.field<uint32_t>(TIFFTAG_TILELENGTH)}
            : ImageSize{width, std::min(file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height)};
  const int64_t block_bytes = tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
  if (stored < colours || block_bytes < 1 || block_bytes > kMaxBlockBytes) fail();
  const int64_t row_bytes = block_bytes / block.height;
  const auto bytes = std::make_unique_for_overwrite<uint8_t[]>(block_bytes);

  raster.channels = std::min(stored, colours + 1);
  raster.maximum = (1 << bits) - 1;
  raster.samples.resize(width * height * raster.channels);
  const int64_t together = apart ? 1 : raster.channels;
  const auto read_block = [&](int64_t left, int64_t top, int64_t plane) {
    const int64_t rows = std::min(block.height, height - top);
    const int64_t length =
        tiled ? TIFFReadTile(tiff, bytes.get(), left, top, 0, plane)
              : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), bytes.get(), -1);
    if (length < rows * row_bytes) fail();
    for (int64_t y = 0; y < rows; ++y) {
      for (int64_t x = 0; x < std::min(block.width, width - left); ++x) {
        uint16_t* pixel = &raster.samples[((top + y) * width + left + x) * raster.channels + plane];
        for (int64_t at = 0; at < together; ++at) {
          pixel[at] = sample_in(&bytes[y * row_bytes], apart ? x : x * stored + at, bits);
        }
      }
    }
  };
  for (int64_t plane = 0; plane < raster.channels; plane += together) {
    for (int64_t top = 0; top < height; top += block.height) {
      for (int64_t left = 0; left < width; left += block.width) read_block(left, top, plane);
    }
  }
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

int decode_tiff(std::string_view bytes, Raster& raster) {
  const TiffFile file(bytes);
  raster.extent = {file.field<uint32_t>(TIFFTAG_IMAGEWIDTH),
                   file.field<uint32_t>(TIFFTAG_IMAGELENGTH)};
  check_pixel_limit(raster.extent);
  if (raster.extent.width == 0 || raster.extent.height == 0) fail();
  const int64_t bits = file.field(TIFFTAG_BITSPERSAMPLE);
  const int64_t number_format = file.field(TIFFTAG_SAMPLEFORMAT);
  if (bits > 16 || number_format == SAMPLEFORMAT_IEEEFP) {
    throw DecodeError("a TIFF's samples must be whole numbers of up to 16 bits");
  }
  const bool multiplied = mark_as_multiplied(file);
  const int64_t space = file.field(TIFFTAG_PHOTOMETRIC);
  if (bits <= 8 || space > PHOTOMETRIC_RGB) {
    read_as_rgba(file, raster);
  } else {
    read_deep(file, space == PHOTOMETRIC_RGB ? kImageChannels : 1, bits, raster);
    if (number_format == SAMPLEFORMAT_INT &&
        std::ranges::max(raster.samples) > raster.maximum / 2) {
      throw DecodeError("it has samples below 0");
    }
    if (space == PHOTOMETRIC_MINISWHITE) {
      for (int64_t at = 0; at < std::ssize(raster.samples); at += raster.channels) {
        raster.samples[at] = raster.maximum - raster.samples[at];
      }
    }
  }
  if (multiplied && raster.channels % 2 == 0) divide_by_alpha(raster);
  return static_cast<int>(file.field(TIFFTAG_ORIENTATION));
}

}  // namespace qat
