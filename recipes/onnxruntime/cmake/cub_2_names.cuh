// Why: CUDA 13 ships CUB 3, which dropped these names for their equals in libcu++.
// For: ONNX Runtime 1.21.0, CUDA 13.
#pragma once

#include <cuda/functional>
#include <cuda/std/functional>
#include <cuda/std/limits>

namespace cub {
using Sum = ::cuda::std::plus<>;
using Max = ::cuda::maximum<>;
using Min = ::cuda::minimum<>;

template <typename T>
struct FpLimits {
  static_assert(::cuda::std::numeric_limits<T>::is_specialized, "lowest() would be zero");
  __host__ __device__ static T Lowest() { return ::cuda::std::numeric_limits<T>::lowest(); }
};
}  // namespace cub
