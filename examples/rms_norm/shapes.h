// What the CPU and CUDA kernels share: x is rows of `width` floats, and weight is one such row.

#pragma once

#include <cstddef>

#include "xla/ffi/api/ffi.h"

namespace rms_norm {

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;

// The sizes come from the caller, so they are checked before any pointer is followed.
inline bool Fits(const In& x, const In& weight, const In& like_x, const In& per_row) {
  return x.element_count() == per_row.element_count() * weight.element_count() &&
         x.element_count() == like_x.element_count();
}

inline ffi::Error Misfit() {
  return ffi::Error::InvalidArgument("rms_norm: weight must be as long as the last axis of x");
}

}  // namespace rms_norm
