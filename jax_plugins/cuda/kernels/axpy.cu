// The device code of "jaxwright_axpy". Its handler is in a file of its own, because nvcc would
// parse XLA's large headers once for every GPU architecture, and twice more for the host.

#include "launch.h"

namespace jaxwright {

__global__ void AxpyKernel(float alpha, const float* x, const float* y, float* out, size_t count) {
  const size_t stride = static_cast<size_t>(gridDim.x) * blockDim.x;
  for (size_t i = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x; i < count;
       i += stride) {
    out[i] = alpha * x[i] + y[i];
  }
}

cudaError_t LaunchAxpy(cudaStream_t stream, float alpha, const float* x, const float* y, float* out,
                       size_t count) {
  if (count == 0) return cudaSuccess;  // An empty grid is a launch error.
  constexpr size_t kThreads = 256, kMaxBlocks = 4096;
  const size_t needed = (count + kThreads - 1) / kThreads;
  AxpyKernel<<<needed < kMaxBlocks ? needed : kMaxBlocks, kThreads, 0, stream>>>(alpha, x, y, out,
                                                                                 count);
  return cudaGetLastError();
}

}  // namespace jaxwright
