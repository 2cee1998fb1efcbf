// What generated kernels are written in. NVRTC has no standard headers, so nothing is included.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
template <class T> struct alignas(2 * sizeof(T)) complex { T re, im; };
typedef complex<f32> c64;
typedef complex<f64> c128;

#define FN __device__ inline
#define KERNEL extern "C" __global__ void __launch_bounds__(256)

namespace sg {

template <class To, class From> FN To reinterpret(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Every array is aligned to 16 bytes, which lets neighbouring loads and stores merge.
template <class T> FN T* aligned(T* array) { return (T*)__builtin_assume_aligned(array, 16); }

#ifdef __CUDA_ARCH__
FN f32 half_to_float(u16 bits) { f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x; }
FN u16 float_to_half(f32 x) { u16 bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); return bits; }
#endif

// Casts. A value is first widened, without loss, to an i64, an f32, an f64 or a complex number.
FN i64 widen(bool x) { return x; }
FN f32 widen(f32 x) { return x; }
FN f64 widen(f64 x) { return x; }
FN f32 widen(f16 x) { return half_to_float(x.bits); }
FN f32 widen(bf16 x) { return reinterpret<f32>((u32)x.bits << 16); }
template <class T> FN complex<T> widen(complex<T> x) { return x; }

template <class To> struct Cast {
  template <class From> static FN To of(From x) { return (To)x; }
  template <class T> static FN To of(complex<T> x) { return (To)x.re; }
};
template <> struct Cast<bool> {
  template <class From> static FN bool of(From x) { return x != 0; }
  template <class T> static FN bool of(complex<T> x) { return x.re != 0 || x.im != 0; }
};
template <> struct Cast<f16> {
  template <class From> static FN f16 of(From x) { return {float_to_half(Cast<f32>::of(x))}; }
};
template <> struct Cast<bf16> {
  template <class From> static FN bf16 of(From wide) {
    f32 x = Cast<f32>::of(wide);
    u32 bits = reinterpret<u32>(x);
    return {(u16)(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
  }
};
template <class P> struct Cast<complex<P>> {
  template <class From> static FN complex<P> of(From x) { return {(P)x, 0}; }
  template <class T> static FN complex<P> of(complex<T> x) { return {(P)x.re, (P)x.im}; }
};

// Wraps on overflow. A negative exponent truncates the fraction towards zero.
FN i64 integer_power(i64 base, i64 exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  u64 power = 1;
  for (u64 square = base; exponent; exponent >>= 1, square *= square)
    if (exponent & 1) power *= square;
  return power;
}

// Integers compute in the unsigned type U, where overflow wraps. Floats saturate into them.
#define INTEGER(T, U) \
  FN i64 widen(T x) { return x; } \
  template <> struct Cast<T> { \
    static FN T of(i64 x) { return (T)x; } \
    template <class F> static FN T of(F x) { \
      const u64 limit = 1ULL << (8 * sizeof(T) - 1); \
      return x != x ? (T)0 : x >= (F)limit ? (T)(limit - 1) : x <= -(F)limit ? (T)limit : (T)x; \
    } \
    template <class F> static FN T of(complex<F> x) { return of(x.re); } \
  }; \
  FN T add(T a, T b) { return (T)((U)a + (U)b); } \
  FN T sub(T a, T b) { return (T)((U)a - (U)b); } \
  FN T mul(T a, T b) { return (T)((U)a * (U)b); } \
  FN T neg(T a) { return (T)((U)0 - (U)a); } \
  FN T abs(T a) { return a < 0 ? neg(a) : a; } \
  FN T sign(T a) { return (T)((a > 0) - (a < 0)); } \
  FN T min(T a, T b) { return a < b ? a : b; } \
  FN T max(T a, T b) { return a > b ? a : b; } \
  FN T relu(T a) { return max(a, (T)0); } \
  FN T pow(T a, T b) { return (T)integer_power(a, b); }
INTEGER(i8, u32) INTEGER(i16, u32) INTEGER(i32, u32) INTEGER(i64, u64)

template <class To, class From> FN To cast(From x) { return Cast<To>::of(widen(x)); }

// Division that rounds down, by a positive constant.
template <i64 BY> FN i64 remainder(i64 x) { return (BY & (BY - 1)) == 0 ? x & (BY - 1) : x % BY + (x % BY < 0 ? BY : 0); }
template <i64 BY> FN i64 quotient(i64 x) { return x / BY - (x % BY < 0); }

// S is the suffix of the type's functions in the C library.
#define LIBRARY(T, S, name) FN T name(T x) { return ::name##S(x); }
#define FLOAT(T, S) \
  LIBRARY(T, S, sqrt) LIBRARY(T, S, exp) LIBRARY(T, S, expm1) LIBRARY(T, S, log) LIBRARY(T, S, log1p) \
  LIBRARY(T, S, sin) LIBRARY(T, S, cos) LIBRARY(T, S, tanh) LIBRARY(T, S, floor) LIBRARY(T, S, ceil) \
  FN T add(T a, T b) { return a + b; } \
  FN T mul(T a, T b) { return a * b; } \
  FN T div(T a, T b) { return a / b; } \
  FN T abs(T x) { return ::fabs##S(x); } \
  FN T sign(T x) { return x != x ? x : (T)((x > 0) - (x < 0)); } \
  FN T min(T a, T b) { return a != a || b != b ? a + b : ::fmin##S(a, b); } \
  FN T max(T a, T b) { return a != a || b != b ? a + b : ::fmax##S(a, b); } \
  FN T relu(T x) { return max(x, (T)0); } \
  FN T sigmoid(T x) { return 1 / (1 + exp(-x)); } \
  FN T pow(T a, T b) { return b == 2 ? a * a : ::pow##S(a, b); }
FLOAT(f32, f) FLOAT(f64, )

template <class T> FN complex<T> add(complex<T> a, complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <class T> FN complex<T> sub(complex<T> a, complex<T> b) { return {a.re - b.re, a.im - b.im}; }
template <class T> FN complex<T> mul(complex<T> a, complex<T> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
template <class T> FN complex<T> neg(complex<T> a) { return {-a.re, -a.im}; }
template <class T> FN complex<T> conj(complex<T> a) { return {a.re, -a.im}; }
template <class T> FN T real(complex<T> a) { return a.re; }
template <class T> FN T imag(complex<T> a) { return a.im; }
template <class T> FN T abs(complex<T> a) { return (T)::hypot((f64)a.re, (f64)a.im); }
template <class T> FN bool eq(complex<T> a, complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> FN bool ne(complex<T> a, complex<T> b) { return !eq(a, b); }

// The other complex functions compute in double precision.
FN c128 div(c128 a, c128 b) {
  if (b.im == 0) return {a.re / b.re, a.im / b.re};
  f64 norm = abs(b);
  return mul(a, c128{b.re / norm / norm, -b.im / norm / norm});
}
FN c128 sign(c128 a) { return a.re == 0 && a.im == 0 ? a : c128{a.re / abs(a), a.im / abs(a)}; }
FN c128 exp(c128 a) {
  f64 size = exp(a.re);
  return a.im == 0 ? c128{size, a.im} : size == 0 ? c128{0, 0} : c128{size * cos(a.im), size * sin(a.im)};
}
FN c128 log(c128 a) { return {log(abs(a)), ::atan2(a.im, a.re)}; }
FN c128 sqrt(c128 a) {
  if (a.re == 0 && a.im == 0) return {0, a.im};
  f64 larger = sqrt(abs(a) / 2 + abs(a.re) / 2), smaller = abs(a.im) / (2 * larger);
  return a.re >= 0 ? c128{larger, ::copysign(smaller, a.im)} : c128{smaller, ::copysign(larger, a.im)};
}
FN c128 expm1(c128 a) {
  f64 half = sin(a.im / 2);
  return {expm1(a.re) * cos(a.im) - 2 * half * half, exp(a.re) * sin(a.im)};
}
FN c128 log1p(c128 a) {
  c128 plain = log(c128{a.re + 1, a.im});
  return abs(a) < 0.5 ? c128{log1p(2 * a.re + a.re * a.re + a.im * a.im) / 2, plain.im} : plain;
}
FN c128 sin(c128 a) { return {sin(a.re) * ::cosh(a.im), cos(a.re) * ::sinh(a.im)}; }
FN c128 cos(c128 a) { return {cos(a.re) * ::cosh(a.im), -sin(a.re) * ::sinh(a.im)}; }
FN c128 tanh(c128 a) {
  if (abs(a.re) > 20) return {sign(a.re), 0};
  f64 below = ::cosh(2 * a.re) + cos(2 * a.im);
  return {::sinh(2 * a.re) / below, sin(2 * a.im) / below};
}
FN c128 sigmoid(c128 a) { return div(c128{1, 0}, add(c128{1, 0}, exp(neg(a)))); }
FN c128 pow(c128 a, c128 b) {
  if (b.im != 0 || b.re != floor(b.re) || abs(b.re) > 100)
    return a.re == 0 && a.im == 0 && b.re > 0 ? a : exp(mul(b, log(a)));
  c128 power = {1, 0};
  if (b.re < 0) a = div(power, a);
  for (i32 exponent = (i32)abs(b.re); exponent; exponent >>= 1, a = mul(a, a))
    if (exponent & 1) power = mul(power, a);
  return power;
}
#define WIDENED(name) FN c64 name(c64 a) { return cast<c64>(name(cast<c128>(a))); }
WIDENED(sign) WIDENED(exp) WIDENED(log) WIDENED(sqrt) WIDENED(expm1) WIDENED(log1p)
WIDENED(sin) WIDENED(cos) WIDENED(tanh) WIDENED(sigmoid)
FN c64 div(c64 a, c64 b) { return cast<c64>(div(cast<c128>(a), cast<c128>(b))); }
FN c64 pow(c64 a, c64 b) { return cast<c64>(pow(cast<c128>(a), cast<c128>(b))); }

struct Sum { template <class T> static FN T of(T a, T b) { return add(a, b); } };
struct Prod { template <class T> static FN T of(T a, T b) { return mul(a, b); } };
struct Min { template <class T> static FN T of(T a, T b) { return min(a, b); } };
struct Max { template <class T> static FN T of(T a, T b) { return max(a, b); } };
struct Any { template <class T> static FN T of(T a, T b) { return a || b; } };
struct All { template <class T> static FN T of(T a, T b) { return a && b; } };

// Products and quotients that set `*flag` if they overflow or underflow.
FN bool is_out_of_range(f32 x) { return abs(x) < 0x1p-126f || abs(x) > 0x1.fffffep127f; }
FN bool is_out_of_range(f64 x) { return abs(x) < 0x1p-1022 || abs(x) > 0x1.fffffffffffffp1023; }
template <class T> FN bool is_out_of_range(complex<T> x) { return is_out_of_range(max(abs(x.re), abs(x.im))); }
template <class T> FN T check_range(u64* flag, T result, T a, T b) {
  if (is_out_of_range(result) && cast<bool>(a) && cast<bool>(b)) *flag = 1;
  return result;
}
template <class T> FN T checked_mul(u64* flag, T a, T b) { return check_range(flag, mul(a, b), a, b); }
template <class T> FN T checked_div(u64* flag, T a, T b) { return check_range(flag, div(a, b), a, b); }

// Whether a value is an entry, and not just the fill.
template <class T> FN bool differs(T a, T fill) { return a != fill && (a == a || fill == fill); }
template <class T> FN bool differs(complex<T> a, complex<T> fill) { return differs(a.re, fill.re) || differs(a.im, fill.im); }

}  // namespace sg
