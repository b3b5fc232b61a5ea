#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include "core/kernels/element_type.h"

namespace qat::reference {

// Views the device's memory as tensors.
class Memory {
 public:
  explicit Memory(c10::Device device) : device_(device) {}

  [[nodiscard]] at::Tensor view(const void* data, at::IntArrayRef shape,
                                c10::ScalarType type = at::kFloat) const {
    return at::from_blob(const_cast<void*>(data), shape, at::dtype(type).device(device_));
  }

  template <class T>
  [[nodiscard]] T read(const T* address) const {
    T value;
    at::from_blob(&value, {sizeof(T)}, at::kByte).copy_(view(address, {sizeof(T)}, at::kByte));
    return value;
  }

  template <class T>
  void write(T* address, T value) const {
    view(address, {sizeof(T)}, at::kByte).copy_(at::from_blob(&value, {sizeof(T)}, at::kByte));
  }

  // The real value of a stored 1.
  [[nodiscard]] float unit(const Grid* grid) const {
    return grid != nullptr ? read(grid).scale / kCodeUnit : 1.0F;
  }

 private:
  c10::Device device_;
};

}  // namespace qat::reference
