#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

// After cstdio, which it needs.
#include <jpeglib.h>

#include "data/image.h"

namespace qat::testing {

struct JpegOptions {
  J_COLOR_SPACE space = JCS_YCbCr;
  int quality = 90;
  int sampling_across = 2;
  int sampling_down = 2;
  int restart_interval = 0;
  bool own_tables = false;
  bool progressive = false;
};

// Through libjpeg itself, since neither OpenCV nor Pillow writes YCCK.
inline std::string encode_jpeg(const Image& image, const JpegOptions& options) {
  jpeg_compress_struct info = {};
  jpeg_error_mgr errors = {};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* memory = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &memory, &size);
  const bool has_inks = options.space == JCS_CMYK || options.space == JCS_YCCK;
  info.image_width = image.extent().width;
  info.image_height = image.extent().height;
  info.input_components = has_inks ? 4 : 3;
  info.in_color_space = has_inks ? JCS_CMYK : JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_colorspace(&info, options.space);
  jpeg_set_quality(&info, options.quality, TRUE);
  info.comp_info[0].h_samp_factor = options.sampling_across;
  info.comp_info[0].v_samp_factor = options.sampling_down;
  info.restart_interval = options.restart_interval;
  info.optimize_coding = options.own_tables ? TRUE : FALSE;
  if (options.progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  for (int64_t y = 0; y < image.extent().height; ++y) {
    std::vector<JSAMPLE> samples;
    for (const uint8_t* pixel = image.row(y); pixel < image.row(y + 1); pixel += kImageChannels) {
      samples.insert(samples.end(), pixel, pixel + kImageChannels);
      if (has_inks) samples.push_back(255 - pixel[0] / 2);
    }
    JSAMPROW row = samples.data();
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string bytes(memory, memory + size);
  std::free(memory);
  return bytes;
}

}  // namespace qat::testing
