// Lets g++ compile a kernel unchanged. The threads of a block are fibres, which fibres.h schedules.
#pragma once

extern "C" {
struct Dimension { unsigned x; };
extern Dimension threadIdx, blockIdx, gridDim;

enum Meeting { SYNC_WARP, SHUFFLE, BALLOT, MATCH, SYNC_BLOCK };
// Parks this thread until all in the mask have come to a meeting of the same kind.
unsigned meet(Meeting kind, unsigned mask, unsigned value, unsigned bit);
}

#ifndef IN_DOUBLE
#define __device__
#define __global__
#define __launch_bounds__(threads)
// Blocks run one at a time.
#define __shared__ static
#define memcpy __builtin_memcpy
#define __popc __builtin_popcount
#define __ffs __builtin_ffs

inline void __syncwarp(unsigned mask) { meet(SYNC_WARP, mask, 0, 0); }
inline unsigned __shfl_xor_sync(unsigned mask, unsigned value, unsigned bit) { return meet(SHUFFLE, mask, value, bit); }
inline unsigned __ballot_sync(unsigned mask, bool value) { return meet(BALLOT, mask, value, 0); }
inline unsigned __match_any_sync(unsigned mask, unsigned value) { return meet(MATCH, mask, value, 0); }
inline int __syncthreads_or(bool value) { return meet(SYNC_BLOCK, 0, value, 0); }
inline void __syncthreads() { __syncthreads_or(false); }
inline void __threadfence() {}

template <class T> T atomicAdd(T* cell, T value) { T old = *cell; *cell = old + value; return old; }
// As on global memory, where PTX's `atom.add.f32` flushes subnormal inputs and results to zero.
inline float flushed(float x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }
inline float atomicAdd(float* cell, float value) { float old = *cell; *cell = flushed(flushed(old) + flushed(value)); return old; }
template <class T> T atomicCAS(T* cell, T expected, T value) { T old = *cell; if (old == expected) *cell = value; return old; }
inline unsigned atomicInc(unsigned* cell, unsigned last) { unsigned old = *cell; *cell = old >= last ? 0 : old + 1; return old; }

#define UNARY(name) extern "C" double name(double); extern "C" float name##f(float);
#define BINARY(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
UNARY(sqrt) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(sinh) UNARY(cosh)
UNARY(floor) UNARY(ceil) UNARY(fabs) UNARY(rint)
BINARY(pow) BINARY(fmin) BINARY(fmax) BINARY(hypot) BINARY(atan2) BINARY(copysign)

// On the GPU these two are instructions.
inline float half_to_float(unsigned short bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = exponent == 31 ? (fraction ? __builtin_nanf("") : __builtin_inff())
                              : __builtin_ldexpf(exponent ? fraction + 1024 : 2 * fraction, exponent - 25);
  return bits >> 15 ? -size : size;
}

inline unsigned short float_to_half(float value) {
  if (value != value) return 0x7e00;
  int sign = __builtin_signbit(value) ? 0x8000 : 0, exponent = -13;
  if (fabsf(value) >= 65520) return sign | 0x7c00;
  if (fabsf(value) >= 0x1p-14f) __builtin_frexpf(value, &exponent);
  return sign | (((exponent + 13) << 10) + (int)rintf(__builtin_ldexpf(fabsf(value), 11 - exponent)));
}

// Calls a kernel with arguments as cuLaunchKernel gets them.
template <class... Done> struct Caller {
  template <class Kernel> static void call(Kernel kernel, void**, void (*)(), Done... done) { kernel(done...); }
  template <class Kernel, class Next, class... Rest>
  static void call(Kernel kernel, void** arguments, void (*)(Next, Rest...), Done... done) {
    static_assert(sizeof(Next) == 8, "every argument takes 64 bits");
    Caller<Done..., Next>::call(kernel, arguments + 1, (void (*)(Rest...))0, done..., *(Next*)*arguments);
  }
};
#define ENTRY(name) extern "C" void enter_##name(void** arguments) { Caller<>::call(name, arguments, name); }
#endif
