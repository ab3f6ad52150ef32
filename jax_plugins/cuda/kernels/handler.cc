// The FFI target "jaxwright_axpy" for CUDA.

#include "axpy.h"
#include "launch.h"

namespace jaxwright {

static ffi::Error Axpy(cudaStream_t stream, float alpha, Floats x, Floats y, FloatsOut out) {
  if (ffi::Error error = CheckShapes(x, y, *out); error.failure()) return error;
  const cudaError_t status = LaunchAxpy(stream, alpha, x.typed_data(), y.typed_data(),
                                        out->typed_data(), x.element_count());
  return status == cudaSuccess ? ffi::Error::Success()
                               : ffi::Error::Internal(cudaGetErrorString(status));
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxwrightAxpy, Axpy,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<cudaStream_t>>()
                                  .Attr<float>("alpha")
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Ret<Floats>());

}  // namespace jaxwright
