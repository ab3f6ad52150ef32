// The FFI target "jaxwright_axpy" for CUDA.

#include <cuda_runtime.h>

#include <cstddef>

__global__ void AxpyKernel(float alpha, const float* x, const float* y, float* out, size_t count) {
  const size_t stride = static_cast<size_t>(gridDim.x) * blockDim.x;
  for (size_t i = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x; i < count;
       i += stride) {
    out[i] = alpha * x[i] + y[i];
  }
}

// The rest is host code. nvcc would parse XLA's headers again for every GPU architecture.
#ifndef __CUDA_ARCH__

#include <algorithm>

#include "axpy.h"

namespace jaxwright {

static ffi::Error Axpy(cudaStream_t stream, float alpha, Floats x, Floats y, FloatsOut out) {
  if (ffi::Error error = CheckShapes(x, y, *out); error.failure()) return error;
  const size_t count = x.element_count();
  if (count == 0) return ffi::Error::Success();  // An empty grid is a launch error.

  constexpr size_t kThreads = 256, kMaxBlocks = 4096;
  const size_t blocks = std::min((count + kThreads - 1) / kThreads, kMaxBlocks);
  AxpyKernel<<<blocks, kThreads, 0, stream>>>(alpha, x.typed_data(), y.typed_data(),
                                              out->typed_data(), count);
  if (cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    return ffi::Error::Internal(cudaGetErrorString(status));
  }
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxwrightAxpy, Axpy,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<cudaStream_t>>()
                                  .Attr<float>("alpha")
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Ret<Floats>());

}  // namespace jaxwright

#endif  // __CUDA_ARCH__
