// The same as rms_norm.cc, with a block of threads for each row.

#include <cuda_runtime.h>

#include <cstddef>

constexpr unsigned kThreads = 256;

// Every thread of the block gets the total.
__device__ float BlockSum(float value) {
  __shared__ float sums[kThreads];
  __syncthreads();  // The row before may still be reading sums[0].
  sums[threadIdx.x] = value;
  for (unsigned half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  __syncthreads();
  return sums[0];
}

__global__ void Normalise(float eps, const float* x, const float* w, float* y, float* scale,
                          size_t rows, size_t width) {
  for (size_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const float* in = x + row * width;
    float squares = 0;
    for (size_t i = threadIdx.x; i < width; i += kThreads) squares += in[i] * in[i];
    const float s = rsqrtf(BlockSum(squares) / width + eps);
    if (threadIdx.x == 0) scale[row] = s;
    for (size_t i = threadIdx.x; i < width; i += kThreads) y[row * width + i] = in[i] * s * w[i];
  }
}

__global__ void GradientOfX(const float* x, const float* w, const float* scale, const float* dy,
                            float* dx, size_t rows, size_t width) {
  for (size_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const float *in = x + row * width, *g = dy + row * width, s = scale[row];
    float dot = 0;
    for (size_t i = threadIdx.x; i < width; i += kThreads) dot += g[i] * w[i] * in[i];
    const float through_scale = BlockSum(dot) / width * s * s;
    for (size_t i = threadIdx.x; i < width; i += kThreads) {
      dx[row * width + i] = s * (g[i] * w[i] - in[i] * through_scale);
    }
  }
}

// A thread for each column: without atomics, the sum is the same in every run.
__global__ void GradientOfWeight(const float* x, const float* scale, const float* dy, float* dw,
                                 size_t rows, size_t width) {
  for (size_t i = size_t{blockIdx.x} * kThreads + threadIdx.x; i < width;
       i += size_t{gridDim.x} * kThreads) {
    float sum = 0;
    for (size_t row = 0; row < rows; ++row) {
      sum += dy[row * width + i] * x[row * width + i] * scale[row];
    }
    dw[i] = sum;
  }
}

// The rest is host code. nvcc would parse XLA's headers again for every GPU architecture.
#ifndef __CUDA_ARCH__

#include <algorithm>

#include "shapes.h"

namespace rms_norm {

// An empty grid is a launch error.
static unsigned Blocks(size_t wanted) { return std::clamp<size_t>(wanted, 1, 65535); }

static ffi::Error Launched() {
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) return ffi::Error::Internal(cudaGetErrorString(status));
  return ffi::Error::Success();
}

static ffi::Error Forward(cudaStream_t stream, float eps, In x, In weight, Out y, Out scale) {
  if (!Fits(x, weight, *y, *scale)) return Misfit();
  const size_t rows = scale->element_count(), width = weight.element_count();
  Normalise<<<Blocks(rows), kThreads, 0, stream>>>(
      eps, x.typed_data(), weight.typed_data(), y->typed_data(), scale->typed_data(), rows, width);
  return Launched();
}

static ffi::Error Backward(cudaStream_t stream, In x, In weight, In scale, In dy, Out dx,
                           Out dweight) {
  if (!Fits(x, weight, dy, scale) || !Fits(x, *dweight, *dx, scale)) return Misfit();
  const size_t rows = scale.element_count(), width = weight.element_count();
  GradientOfX<<<Blocks(rows), kThreads, 0, stream>>>(x.typed_data(), weight.typed_data(),
                                                     scale.typed_data(), dy.typed_data(),
                                                     dx->typed_data(), rows, width);
  GradientOfWeight<<<Blocks(width / kThreads + 1), kThreads, 0, stream>>>(
      x.typed_data(), scale.typed_data(), dy.typed_data(), dweight->typed_data(), rows, width);
  return Launched();
}

static auto OnStream() { return ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>(); }

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    RmsNormForwardCuda, Forward,
    OnStream().Attr<float>("eps").Arg<In>().Arg<In>().Ret<In>().Ret<In>());

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    RmsNormBackwardCuda, Backward,
    OnStream().Arg<In>().Arg<In>().Arg<In>().Arg<In>().Ret<In>().Ret<In>());

}  // namespace rms_norm

#endif  // __CUDA_ARCH__
