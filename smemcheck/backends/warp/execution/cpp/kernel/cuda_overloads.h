// The overloads that CUDA has in the global namespace. They follow Warp's headers, which must not pick them.
#pragma once

#define SMEMCHECK_MIN_MAX(T, A, B)                                                                                     \
    inline T min(A a, B b) { return (T)a < (T)b ? a : b; }                                                             \
    inline T max(A a, B b) { return (T)a < (T)b ? b : a; }
#define SMEMCHECK_INTEGER_MIN_MAX(T)                                                                                   \
    SMEMCHECK_MIN_MAX(T, T, T)                                                                                         \
    SMEMCHECK_MIN_MAX(unsigned T, unsigned T, unsigned T)                                                              \
    SMEMCHECK_MIN_MAX(unsigned T, T, unsigned T)                                                                       \
    SMEMCHECK_MIN_MAX(unsigned T, unsigned T, T)
SMEMCHECK_INTEGER_MIN_MAX(int)
SMEMCHECK_INTEGER_MIN_MAX(long)
SMEMCHECK_INTEGER_MIN_MAX(long long)
inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }

#define SMEMCHECK_FLOAT_MIN_MAX(T, A, B)                                                                               \
    inline T min(A a, B b) { return __builtin_fmin(a, b); }                                                            \
    inline T max(A a, B b) { return __builtin_fmax(a, b); }
SMEMCHECK_FLOAT_MIN_MAX(float, float, float)
SMEMCHECK_FLOAT_MIN_MAX(double, double, double)
SMEMCHECK_FLOAT_MIN_MAX(double, float, double)
SMEMCHECK_FLOAT_MIN_MAX(double, double, float)

namespace smemcheck {

// An overload for `float` alone, so that a call with an integer or a mix of types stays unambiguous.
template <class... T> struct IfFloats {};
template <> struct IfFloats<float> {
    using Type = float;
};
template <> struct IfFloats<float, float> : IfFloats<float> {};
template <> struct IfFloats<float, float, float> : IfFloats<float> {};

}  // namespace smemcheck

#define SMEMCHECK_FOR_FLOAT(name)                                                                                      \
    template <class... T> inline typename smemcheck::IfFloats<T...>::Type name(T... x) { return name##f(x...); }
SMEMCHECK_FOR_FLOAT(acos)
SMEMCHECK_FOR_FLOAT(asin)
SMEMCHECK_FOR_FLOAT(atan)
SMEMCHECK_FOR_FLOAT(atan2)
SMEMCHECK_FOR_FLOAT(ceil)
SMEMCHECK_FOR_FLOAT(copysign)
SMEMCHECK_FOR_FLOAT(cos)
SMEMCHECK_FOR_FLOAT(exp)
SMEMCHECK_FOR_FLOAT(fabs)
SMEMCHECK_FOR_FLOAT(floor)
SMEMCHECK_FOR_FLOAT(fma)
SMEMCHECK_FOR_FLOAT(fmax)
SMEMCHECK_FOR_FLOAT(fmin)
SMEMCHECK_FOR_FLOAT(fmod)
SMEMCHECK_FOR_FLOAT(log)
SMEMCHECK_FOR_FLOAT(pow)
SMEMCHECK_FOR_FLOAT(rint)
SMEMCHECK_FOR_FLOAT(round)
SMEMCHECK_FOR_FLOAT(rsqrt)
SMEMCHECK_FOR_FLOAT(sin)
SMEMCHECK_FOR_FLOAT(sqrt)
SMEMCHECK_FOR_FLOAT(tan)
SMEMCHECK_FOR_FLOAT(tanh)
SMEMCHECK_FOR_FLOAT(trunc)

inline float abs(float x) { return __builtin_fabsf(x); }
inline double abs(double x) { return __builtin_fabs(x); }
inline long abs(long x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }
template <class T> inline bool signbit(T x) { return __builtin_signbit(x); }
