// Elements as values: conversions and comparisons with NumPy's answers.
#pragma once
#include "words.cuh"

struct Bool {
    u8 byte;
};
struct Half {
    u16 bits;
};
struct BFloat {
    u16 bits;
};
template <class T> struct Complex {
    T real, imag;
    Complex operator+(Complex other) const {
        return {real + other.real, imag + other.imag};
    }
    Complex operator/(T divisor) const {
        return {real / divisor, imag / divisor};
    }
};

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_float = same<T, float> || same<T, double>;
template <class T> constexpr bool is_complex = false;
template <class T> constexpr bool is_complex<Complex<T>> = true;

// The same value in a type that has arithmetic.
template <class T> T value(T number) {
    return number;
}
inline u8 value(Bool number) {
    return number.byte != 0;
}
inline float value(BFloat number) {
    return bit_cast<float>(u32(number.bits) << 16);
}
inline float value(Half number) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(number.bits));
    // The instruction drops a NaN's sign and payload.
    u32 nan = u32(number.bits & 0x8000) << 16 | 0x7f800000 | u32(number.bits & 0x3ff) << 13;
    return wide == wide ? wide : bit_cast<float>(nan);
}

// Rounds to odd, after which rounding to a narrower type gives what rounding once would.
inline float narrowed(float number) {
    return number;
}
template <class T> float narrowed(T number) {
    float cut = __double2float_rz(double(number));
    return bit_cast<float>(bit_cast<u32>(cut) | u32(cut < double(number) || cut > double(number)));
}

inline Half to_half(float number) {
    u32 bits = bit_cast<u32>(number);
    u16 payload = bits >> 13 & 0x3ff, narrow;
    if (number != number)
        return {u16((bits >> 16 & 0x8000) | 0x7c00 | (payload ? payload : 1))};
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(number));
    return {narrow};
}

inline BFloat to_bfloat(float number) {
    u32 bits = bit_cast<u32>(number);
    if (number != number)
        return {u16((bits >> 16 & 0x8000) | 0x7fc0)};
    return {u16((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

template <class To, class From> To convert(From from) {
    auto x = value(from);
    if constexpr (same<To, From>) {
        return from;
    } else if constexpr (is_complex<To> && is_complex<From>) {
        return {decltype(To::real)(x.real), decltype(To::real)(x.imag)};
    } else if constexpr (is_complex<To>) {
        return {decltype(To::real)(x), 0};
    } else if constexpr (is_complex<From> && same<To, Bool>) {
        return {x.real != 0 || x.imag != 0};
    } else if constexpr (is_complex<From>) {
        return convert<To>(x.real);
    } else if constexpr (same<To, Bool>) {
        return {x != 0};
    } else if constexpr (same<To, Half>) {
        return to_half(narrowed(x));
    } else if constexpr (same<To, BFloat>) {
        return to_bfloat(narrowed(x));
    } else if constexpr (is_float<decltype(x)> && !is_float<To>) {
        // A direct conversion would saturate, where NumPy's wraps.
        return x < 0 ? To(i64(x)) : To(u64(x));
    } else {
        return To(x);
    }
}

// How two numbers can relate. An operator is the set of outcomes for which it holds.
enum Outcome : u32 { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

template <class T> Outcome relate(T a, T b) {
    return a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED;
}
inline Outcome relate(i64 a, u64 b) {
    return a < 0 ? LESS : relate(u64(a), b);
}
inline Outcome relate(u64 a, i64 b) {
    return b < 0 ? GREATER : relate(a, u64(b));
}
template <class T> Outcome relate(Complex<T> a, Complex<T> b) {
    Outcome real = relate(a.real, b.real), imag = relate(a.imag, b.imag);
    return real == EQUAL || imag == UNORDERED ? imag : real;
}
