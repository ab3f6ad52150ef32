__global__ void Fill(float* out) { out[threadIdx.x] = 1; }

extern "C" const char* cuda_marker() { return "original"; }
