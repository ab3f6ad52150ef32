// The FFI target "jaxwright_axpy" for the CPU.

#include "axpy.h"

#include <algorithm>

namespace jaxwright {

static ffi::Error Axpy(float alpha, Floats x, Floats y, FloatsOut out) {
  if (ffi::Error error = CheckShapes(x, y, *out); error.failure()) return error;
  std::transform(x.typed_data(), x.typed_data() + x.element_count(), y.typed_data(),
                 out->typed_data(), [alpha](float a, float b) { return alpha * a + b; });
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    JaxwrightAxpy, Axpy,
    ffi::Ffi::Bind().Attr<float>("alpha").Arg<Floats>().Arg<Floats>().Ret<Floats>());

}  // namespace jaxwright
