// y = x * scale * weight, where scale = 1 / sqrt(mean(x * x) + eps) for each row.

#include <algorithm>
#include <cmath>

#include "shapes.h"

namespace rms_norm {

static ffi::Error Forward(float eps, In x, In weight, Out y, Out scale) {
  if (!Fits(x, weight, *y, *scale)) return Misfit();
  const size_t rows = scale->element_count(), width = weight.element_count();
  const float* w = weight.typed_data();
  for (size_t row = 0; row < rows; ++row) {
    const float* in = x.typed_data() + row * width;
    float* out = y->typed_data() + row * width;
    double squares = 0;
    for (size_t i = 0; i < width; ++i) squares += double{in[i]} * in[i];
    const float s = scale->typed_data()[row] = 1 / std::sqrt(squares / width + eps);
    for (size_t i = 0; i < width; ++i) out[i] = in[i] * s * w[i];
  }
  return ffi::Error::Success();
}

static ffi::Error Backward(In x, In weight, In scale, In dy, Out dx, Out dweight) {
  if (!Fits(x, weight, dy, scale) || !Fits(x, *dweight, *dx, scale)) return Misfit();
  const size_t rows = scale.element_count(), width = weight.element_count();
  const float* w = weight.typed_data();
  float* dw = dweight->typed_data();
  std::fill_n(dw, width, 0.0f);
  for (size_t row = 0; row < rows; ++row) {
    const float *in = x.typed_data() + row * width, *g = dy.typed_data() + row * width;
    float* out = dx->typed_data() + row * width;
    const float s = scale.typed_data()[row];
    double dot = 0;
    for (size_t i = 0; i < width; ++i) dot += double{g[i]} * w[i] * in[i];
    const float through_scale = dot / width * s * s;
    for (size_t i = 0; i < width; ++i) {
      out[i] = s * (g[i] * w[i] - in[i] * through_scale);
      dw[i] += g[i] * in[i] * s;
    }
  }
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    RmsNormForwardCpu, Forward,
    ffi::Ffi::Bind().Attr<float>("eps").Arg<In>().Arg<In>().Ret<In>().Ret<In>());

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    RmsNormBackwardCpu, Backward,
    ffi::Ffi::Bind().Arg<In>().Arg<In>().Arg<In>().Arg<In>().Ret<In>().Ret<In>());

}  // namespace rms_norm
