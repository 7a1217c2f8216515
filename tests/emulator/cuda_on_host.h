// As much of CUDA C as the kernels of CuPy, Chainer and this project use, in host C++.
#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <type_traits>
#include <utility>

#define __CUDACC_VER_MAJOR__ 12
#define __device__
#define __global__
#define __host__
#define __forceinline__ inline
#define __shared__ static  // blocks run one after another, so they can all use the same memory
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll

// launch.cc sets these, and runs a Kernel.
struct dim3 { unsigned x, y, z; };
extern "C" dim3 threadIdx, blockIdx, blockDim, gridDim;
extern "C" void __syncthreads();
struct Kernel {
  void (*run)(void **arguments);
  bool any_grid;  // it loops over its elements, so one thread can do them all
};

template <class A, class B> std::common_type_t<A, B> min(A a, B b) { return b < a ? b : a; }
template <class A, class B> std::common_type_t<A, B> max(A a, B b) { return a < b ? b : a; }

template <class T, class U> T atomicAdd(T *total, U value) {  // only one thread runs at a time
  T before = *total;
  *total += value;
  return before;
}

inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

// CuPy's headers mention float16, so it has to parse. Any use of it gives NaN.
struct __half_raw { unsigned short x; };
struct half {
  unsigned short x;
  half() {}
  half(double) {}
  half(__half_raw raw) : x(raw.x) {}
  operator float() const { return NAN; }
  operator __half_raw() const { return {x}; }
};
inline unsigned short __half_as_ushort(half value) { return value.x; }
inline half __ushort_as_half(unsigned short bits) { return __half_raw{bits}; }

#define THRUST_NAMESPACE_BEGIN namespace thrust {
#define THRUST_NAMESPACE_END }
#define THRUST_NS_QUALIFIER ::thrust
#include <cupy/complex.cuh>
#include <cupy/carray.cuh>

// A launch passes a pointer to each argument. The kernel's own signature gives their types.
template <class... Types, size_t... k>
void call(void (*kernel)(Types...), void **arguments, std::index_sequence<k...>) {
  kernel(*static_cast<Types *>(arguments[k])...);
}
template <class... Types> void call(void (*kernel)(Types...), void **arguments) {
  call(kernel, arguments, std::index_sequence_for<Types...>());
}
