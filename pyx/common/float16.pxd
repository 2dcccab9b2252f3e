# Float16 values lie in the lanes of an i16x16, as their bits.
from simd cimport f32x16, i16x16


cdef extern from "float16.h" nogil:
    const bint HAS_FLOAT16_CONVERSION  # one instruction widens several float16
    f32x16 f32_load_normal_f16(const void* p)  # each value is zero or a normal number
    const int WIDENED_PANELS  # how many panels one row is multiplied by together: 1 or 4
    const int WIDENED_LEAD  # how many bytes ahead to prefetch them, to cover the wait for DRAM

    const bint HAS_FLOAT16_ARITHMETIC  # without it, nothing below may be called
    ctypedef struct f16x8:
        pass
    f16x8 f16x8_load(const void* p)
    i16x16 f16_load_slice(const void* p)  # the first 8 lanes
    void f16_store_slice(void* p, i16x16 a)
    i16x16 f16_splat(float x)
    i16x16 f16_add(i16x16 a, i16x16 b)
    i16x16 f16_sub(i16x16 a, i16x16 b)
    i16x16 f16_mul(i16x16 a, i16x16 b)
    i16x16 f16_div(i16x16 a, i16x16 b)
    i16x16 f16_min(i16x16 a, i16x16 b)  # NaN passes through
    i16x16 f16_max(i16x16 a, i16x16 b)
    i16x16 f16_clamp_finite(i16x16 a, i16x16 low, i16x16 high)  # an infinity gives NaN
    i16x16 f16_mul_add(i16x16 a, i16x16 b, i16x16 c)  # a * b + c
    i16x16 f16_mul_add_lane(i16x16 total, i16x16 weights, f16x8 x, int lane)  # total + weights * x[lane]
