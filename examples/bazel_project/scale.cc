#include "math/multiply.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;

static ffi::Error ScaleImpl(float factor, Floats x, ffi::Result<Floats> y) {
  Multiply(x.typed_data(), factor, y->typed_data(), x.element_count());
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(Scale, ScaleImpl,
                              ffi::Ffi::Bind().Attr<float>("factor").Arg<Floats>().Ret<Floats>());
