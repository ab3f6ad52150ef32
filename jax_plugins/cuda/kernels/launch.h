#ifndef JAX_PLUGINS_CUDA_KERNELS_LAUNCH_H_
#define JAX_PLUGINS_CUDA_KERNELS_LAUNCH_H_

#include <cuda_runtime_api.h>

#include <cstddef>

namespace jaxwright {

cudaError_t LaunchAxpy(cudaStream_t stream, float alpha, const float* x, const float* y, float* out,
                       size_t count);

}  // namespace jaxwright

#endif  // JAX_PLUGINS_CUDA_KERNELS_LAUNCH_H_
