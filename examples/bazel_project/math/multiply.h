#pragma once

#include <cstddef>

void Multiply(const float* in, float factor, float* out, std::size_t count);
