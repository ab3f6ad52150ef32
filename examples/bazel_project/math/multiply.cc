#include "math/multiply.h"

void Multiply(const float* in, float factor, float* out, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) out[i] = in[i] * factor;
}
