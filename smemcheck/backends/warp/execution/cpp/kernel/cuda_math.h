// CUDA's intrinsics and the parts of its math library that Warp does not declare for the host.
// A fast or a directed-rounding intrinsic gives the ordinary result, which can differ in the last bits.
#pragma once

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
inline unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline int __mul24(int a, int b) {
    return (unsigned)((int)((unsigned)a << 8) >> 8) * (unsigned)((int)((unsigned)b << 8) >> 8);
}
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline unsigned __sad(int a, int b, unsigned c) { return c + (a < b ? b - a : a - b); }
inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return c + (a < b ? b - a : a - b); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
    return ((unsigned long long)high << 32 | low) << by % 32 >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return ((unsigned long long)high << 32 | low) >> by % 32;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    unsigned result = 0;
    for (int byte = 0; byte < 4; ++byte)
        result |= (((unsigned long long)high << 32 | low) >> 8 * (selectors >> 4 * byte & 7) & 0xff) << 8 * byte;
    return result;
}

// The position of the `count`th set bit from `base`: upwards if it is positive, and downwards if it is negative.
inline unsigned __fns(unsigned mask, unsigned base, int count) {
    if (count == 0) return mask >> base & 1 ? base : ~0u;
    for (const int step = count < 0 ? -1 : 1; base < 32; base += step)
        if (mask >> base & 1 && (count -= step) == 0) return base;
    return ~0u;
}

#define SMEMCHECK_BIT_CAST(name, From, To)                                                                             \
    inline To name(From x) { return __builtin_bit_cast(To, x); }
SMEMCHECK_BIT_CAST(__int_as_float, int, float)
SMEMCHECK_BIT_CAST(__uint_as_float, unsigned, float)
SMEMCHECK_BIT_CAST(__float_as_int, float, int)
SMEMCHECK_BIT_CAST(__float_as_uint, float, unsigned)
SMEMCHECK_BIT_CAST(__longlong_as_double, long long, double)
SMEMCHECK_BIT_CAST(__double_as_longlong, double, long long)
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double((unsigned long long)high << 32 | (unsigned)low);
}

#define SMEMCHECK_TO_INTEGER(name, From, To)                                                                           \
    inline To name##_rn(From x) { return (To)__builtin_rint(x); }                                                      \
    inline To name##_rz(From x) { return (To)x; }                                                                      \
    inline To name##_ru(From x) { return (To)__builtin_ceil(x); }                                                      \
    inline To name##_rd(From x) { return (To)__builtin_floor(x); }
SMEMCHECK_TO_INTEGER(__float2int, float, int)
SMEMCHECK_TO_INTEGER(__float2uint, float, unsigned)
SMEMCHECK_TO_INTEGER(__float2ll, float, long long)
SMEMCHECK_TO_INTEGER(__float2ull, float, unsigned long long)
SMEMCHECK_TO_INTEGER(__double2int, double, int)
SMEMCHECK_TO_INTEGER(__double2uint, double, unsigned)
SMEMCHECK_TO_INTEGER(__double2ll, double, long long)
SMEMCHECK_TO_INTEGER(__double2ull, double, unsigned long long)

#define SMEMCHECK_ROUNDED(name, T, parameters, result)                                                                 \
    inline T name##_rn parameters { return result; }                                                                   \
    inline T name##_rz parameters { return result; }                                                                   \
    inline T name##_ru parameters { return result; }                                                                   \
    inline T name##_rd parameters { return result; }
#define SMEMCHECK_ARITHMETIC(prefix, T)                                                                                \
    SMEMCHECK_ROUNDED(prefix##add, T, (T a, T b), a + b)                                                               \
    SMEMCHECK_ROUNDED(prefix##sub, T, (T a, T b), a - b)                                                               \
    SMEMCHECK_ROUNDED(prefix##mul, T, (T a, T b), a* b)                                                                \
    SMEMCHECK_ROUNDED(prefix##div, T, (T a, T b), a / b)                                                               \
    SMEMCHECK_ROUNDED(prefix##rcp, T, (T a), 1 / a)                                                                    \
    SMEMCHECK_ROUNDED(prefix##sqrt, T, (T a), __builtin_sqrt(a))
SMEMCHECK_ARITHMETIC(__f, float)
SMEMCHECK_ARITHMETIC(__d, double)
SMEMCHECK_ROUNDED(__fmaf, float, (float a, float b, float c), __builtin_fmaf(a, b, c))
SMEMCHECK_ROUNDED(__fma, double, (double a, double b, double c), __builtin_fma(a, b, c))
SMEMCHECK_ROUNDED(__int2float, float, (int x), x)
SMEMCHECK_ROUNDED(__uint2float, float, (unsigned x), x)
SMEMCHECK_ROUNDED(__ll2float, float, (long long x), x)
SMEMCHECK_ROUNDED(__ull2float, float, (unsigned long long x), x)
SMEMCHECK_ROUNDED(__double2float, float, (double x), x)
SMEMCHECK_ROUNDED(__int2double, double, (int x), x)
SMEMCHECK_ROUNDED(__uint2double, double, (unsigned x), x)
SMEMCHECK_ROUNDED(__ll2double, double, (long long x), x)

#define SMEMCHECK_UNARY(name)                                                                                          \
    extern "C" float name##f(float);                                                                                   \
    extern "C" double name(double);
#define SMEMCHECK_BINARY(name)                                                                                         \
    extern "C" float name##f(float, float);                                                                            \
    extern "C" double name(double, double);
SMEMCHECK_UNARY(acosh)
SMEMCHECK_UNARY(asinh)
SMEMCHECK_UNARY(atanh)
SMEMCHECK_UNARY(exp2)
SMEMCHECK_UNARY(exp10)
SMEMCHECK_UNARY(expm1)
SMEMCHECK_UNARY(lgamma)
SMEMCHECK_UNARY(log1p)
SMEMCHECK_UNARY(logb)
SMEMCHECK_UNARY(nearbyint)
SMEMCHECK_UNARY(tgamma)
SMEMCHECK_BINARY(copysign)
SMEMCHECK_BINARY(fdim)
SMEMCHECK_BINARY(fmax)
SMEMCHECK_BINARY(fmin)
SMEMCHECK_BINARY(hypot)
SMEMCHECK_BINARY(nextafter)
SMEMCHECK_BINARY(remainder)

extern "C" {
float frexpf(float, int*);
double frexp(double, int*);
float modff(float, float*);
double modf(double, double*);
float scalbnf(float, int);
double scalbn(double, int);
long lrintf(float);
long lroundf(float);
long long llrintf(float);
long long llroundf(float);
}

#define SMEMCHECK_FOR_BOTH_PRECISIONS(name, result)                                                                    \
    inline double name(double x) { return result; }                                                                    \
    inline float name##f(float x) { return name(x); }
SMEMCHECK_FOR_BOTH_PRECISIONS(rsqrt, 1 / __builtin_sqrt(x))
SMEMCHECK_FOR_BOTH_PRECISIONS(rcbrt, 1 / __builtin_cbrt(x))
SMEMCHECK_FOR_BOTH_PRECISIONS(sinpi, __builtin_sin(3.14159265358979323846 * x))
SMEMCHECK_FOR_BOTH_PRECISIONS(cospi, __builtin_cos(3.14159265358979323846 * x))
SMEMCHECK_FOR_BOTH_PRECISIONS(normcdf, __builtin_erfc(-x / __builtin_sqrt(2.0)) / 2)

inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __expf(float x) { return __builtin_expf(x); }
inline float __exp10f(float x) { return exp10f(x); }
inline float __logf(float x) { return __builtin_logf(x); }
inline float __log2f(float x) { return __builtin_log2f(x); }
inline float __log10f(float x) { return __builtin_log10f(x); }
inline float __sinf(float x) { return __builtin_sinf(x); }
inline float __cosf(float x) { return __builtin_cosf(x); }
inline float __tanf(float x) { return __builtin_tanf(x); }
inline float __tanhf(float x) { return __builtin_tanhf(x); }
inline float __powf(float x, float y) { return __builtin_powf(x, y); }
inline float __fdividef(float x, float y) { return x / y; }
inline float fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float rhypotf(float x, float y) { return 1 / hypotf(x, y); }
inline float norm3df(float x, float y, float z) { return __builtin_sqrtf(x * x + y * y + z * z); }
inline float rnorm3df(float x, float y, float z) { return 1 / norm3df(x, y, z); }
inline void __sincosf(float x, float* sine, float* cosine) { *sine = __sinf(x), *cosine = __cosf(x); }
// The C library has these, but its stores would not be watched.
#define sincosf __sincosf
#define sincospif(x, sine, cosine) __sincosf(3.14159265358979323846f * (x), sine, cosine)
