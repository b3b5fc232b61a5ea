#pragma once

// What every use of OpenCV in the pipeline needs.

#include <opencv2/core/mat.hpp>

#include "data/image.h"

namespace qat {

// Makes OpenCV silent, keeps it on the calling thread, and has it throw DecodeError before it
// allocates an image past the pixel limit. Only the first call does anything.
void set_up_opencv();

// The same pixels, not a copy. OpenCV writes into it if it is given as a result of the right size.
cv::Mat as_mat(const ImageView& image);

}  // namespace qat
