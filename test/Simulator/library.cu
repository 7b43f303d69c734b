// CUDA's math library exercises calls, local memory, constant tables, 64-bit
// arithmetic and every rounding mode, in PTX that we did not write.

template <typename T>
__device__ __noinline__ T evaluate(int function, T x) {
  switch (function) {
  case 0:
    return exp(x);
  case 1:
    return log1p(x);
  case 2:
    return sin(x * T(1 << 30));
  case 3:
    return tan(x);
  case 4:
    return pow(x, T(-2.5));
  case 5:
    return tanh(x);
  case 6:
    return erf(x);
  case 7:
    return atan2(x, T(-1));
  case 8:
    return fmod(x * T(1024), T(3));
  case 9:
    return cbrt(x);
  case 10:
    return expm1(x);
  default:
    return T(static_cast<long long>(x * T(1ll << 40)) / 1000003);
  }
}

// Each lane of a warp takes another function.
template <typename T>
__device__ void apply(T *values) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  values[index] = evaluate(index % 12, values[index]);
}

extern "C" __global__ void float32(float *values) { apply(values); }
extern "C" __global__ void float64(double *values) { apply(values); }
