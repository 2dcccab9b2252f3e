/* Float16 weights and float16 arithmetic. pyx/common/float16.pxd says what each name means. */
#ifndef ARMRT_FLOAT16_H
#define ARMRT_FLOAT16_H
#include "simd.h"

#if defined(ARMRT_AVX2) && !defined(ARMRT_AVX512) /* converting from memory saves splitting a register */
enum { HAS_FLOAT16_CONVERSION = 1 };
DEFINE(f32x16, f32_load_normal_f16, (const void *p), _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)p + i)))
#elif defined(HAS_FLOAT16)
enum { HAS_FLOAT16_CONVERSION = 1 };
PRIMITIVE f32x16 f32_load_normal_f16(const void *p) { return f32_from_f16(i16_load(p)); }
#else
enum { HAS_FLOAT16_CONVERSION = 0 };
/* Moved into a float32's fields, a float16 stands for 2^-112 times its value. */
PRIMITIVE f32x16 f32_load_normal_f16(const void *p)
{
    i32x16 bits = i32_and(i32_shift_left(i32_from_i16(i16_load(p)), 13), i32_splat(~0x70000000));
    return f32_mul(f32_from_bits(bits), f32_splat(0x1p112f));
}
#endif

#if defined(ARMRT_AVX2) /* a panel is two registers, which are too few to hide a multiply-add's latency */
enum { WIDENED_PANELS = 4, WIDENED_LEAD = 2048 };
#else /* one stream of weights, which even a weak prefetcher follows */
enum { WIDENED_PANELS = 1, WIDENED_LEAD = 768 };
#endif

#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC) && defined(__aarch64__) && defined(ARMRT_NEON)
enum { HAS_FLOAT16_ARITHMETIC = 1 };
typedef int16x8_t f16x8;

PRIMITIVE f16x8 f16x8_load(const void *p) { return vld1q_s16(p); }
PRIMITIVE i16x16 f16_load_slice(const void *p) { return (i16x16){{vld1q_s16(p)}}; }
PRIMITIVE void f16_store_slice(void *p, i16x16 a) { vst1q_s16(p, a.v[0]); }
DEFINE(i16x16, f16_splat, (float x), (int16x8_t)vdupq_n_f16((float16_t)x))

#define HALVES(x) ((float16x8_t)x.v[i])
BINARY(i16x16, f16_add, (int16x8_t)vaddq_f16(HALVES(a), HALVES(b)))
BINARY(i16x16, f16_sub, (int16x8_t)vsubq_f16(HALVES(a), HALVES(b)))
BINARY(i16x16, f16_mul, (int16x8_t)vmulq_f16(HALVES(a), HALVES(b)))
BINARY(i16x16, f16_div, (int16x8_t)vdivq_f16(HALVES(a), HALVES(b)))
BINARY(i16x16, f16_min, (int16x8_t)vminq_f16(HALVES(a), HALVES(b)))
BINARY(i16x16, f16_max, (int16x8_t)vmaxq_f16(HALVES(a), HALVES(b)))
DEFINE(i16x16, f16_mul_add, (i16x16 a, i16x16 b, i16x16 c), (int16x8_t)vfmaq_f16(HALVES(c), HALVES(a), HALVES(b)))
#undef HALVES

/* A lane's number must be a literal, and its register one of the first 16, which the constraint "x" asks for. */
PRIMITIVE int16x8_t mul_add_lane(int16x8_t sum, int16x8_t weights, f16x8 x, int lane)
{
    EACH_OF_8(if (lane == i) __asm__("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(sum) : "w"(weights), "x"(x), "n"(i)))
    return sum;
}
DEFINE(i16x16, f16_mul_add_lane, (i16x16 sum, i16x16 weights, f16x8 x, int lane),
       mul_add_lane(sum.v[i], weights.v[i], x, lane))

#else /* the code that uses these is then never reached, and the compiler drops it */
enum { HAS_FLOAT16_ARITHMETIC = 0 };
typedef int f16x8;
PRIMITIVE f16x8 f16x8_load(const void *p) { __builtin_trap(); }
#define LACKING(name, ...) PRIMITIVE i16x16 name(__VA_ARGS__) { __builtin_trap(); }
LACKING(f16_load_slice, const void *p)
PRIMITIVE void f16_store_slice(void *p, i16x16 a) { __builtin_trap(); }
LACKING(f16_splat, float x)
LACKING(f16_add, i16x16 a, i16x16 b)
LACKING(f16_sub, i16x16 a, i16x16 b)
LACKING(f16_mul, i16x16 a, i16x16 b)
LACKING(f16_div, i16x16 a, i16x16 b)
LACKING(f16_min, i16x16 a, i16x16 b)
LACKING(f16_max, i16x16 a, i16x16 b)
LACKING(f16_mul_add, i16x16 a, i16x16 b, i16x16 c)
LACKING(f16_mul_add_lane, i16x16 sum, i16x16 weights, f16x8 x, int lane)
#undef LACKING
#endif

/* Zero times an infinity is NaN. */
PRIMITIVE i16x16 f16_clamp_finite(i16x16 a, i16x16 low, i16x16 high)
{
    return f16_mul_add(a, i16_splat(0), f16_min(high, f16_max(low, a)));
}

#endif
