// What the CPU and CUDA forms of "jaxwright_axpy" share. It computes alpha * x + y in float32.

#ifndef JAXLIB_KERNELS_AXPY_H_
#define JAXLIB_KERNELS_AXPY_H_

#include <algorithm>

#include "xla/ffi/api/ffi.h"

namespace jaxwright {

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;
using FloatsOut = ffi::ResultBuffer<ffi::F32>;

inline bool SameShape(const Floats& a, const Floats& b) {
  const auto left = a.dimensions(), right = b.dimensions();
  return std::equal(left.begin(), left.end(), right.begin(), right.end());
}

inline ffi::Error CheckShapes(const Floats& x, const Floats& y, const Floats& out) {
  if (SameShape(x, y) && SameShape(x, out)) return ffi::Error::Success();
  return ffi::Error::InvalidArgument("jaxwright_axpy: x, y and the result must have one shape");
}

}  // namespace jaxwright

#endif  // JAXLIB_KERNELS_AXPY_H_
