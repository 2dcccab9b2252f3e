/* One step of a matrix product: a word of an input row (a float, or four int8) times 64 bytes of packed weights,
 * added to 16 output channels. pyx/common/dot.pxd says what each name means. */
#ifndef ARMRT_DOT_H
#define ARMRT_DOT_H
#include "simd.h"

enum { ALONE = -1 };
enum { ALWAYS_EXACT, UNLESS_PAIR_OF_MINIMA, UNLESS_MINIMUM };

#if defined(__clang__) && !defined(__arm__)
enum { CAN_SCHEDULE_ROWS = 1 };
#else
enum { CAN_SCHEDULE_ROWS = 0 };
#endif

#if defined(__ARM_FEATURE_DOTPROD) || defined(ARMRT_AVX512)
enum { HAS_DOT_PRODUCT = 1 };
#else
enum { HAS_DOT_PRODUCT = 0 };
#endif

typedef struct {
    const char *rows[8], *weights;
    size_t panel_bytes;
    const ptrdiff_t *vector_moves, *word_moves;
    ptrdiff_t move_to_words;
    int has_new_weights;
    const char *ahead; /* in the next panels' weights */
    size_t ahead_step;
    i32x16 excess[4]; /* the loops' own, kept from one tile to the next */
} wide_product;

PRIMITIVE int32_t load_word(const char *p)
{
    int32_t word;
    memcpy(&word, p, 4);
    return word;
}

/* For instruction sets that read a vector's words one by one. */
PRIMITIVE int32_t next_word(const char **p, int position, ptrdiff_t move)
{
    int32_t word = load_word(*p + (position == ALONE ? 0 : 4 * position));
    if (position == ALONE || position == 3)
        *p += move;
    return word;
}

PRIMITIVE bytes64 half_weights_next(const char **p)
{
#if defined(ARMRT_NEON)
    const int8_t *weights = (const int8_t *)advance(p, 64);
    int8x16_t first = vld1q_s8(weights), second = vld1q_s8(weights + 16);
    return (bytes64){{first, second, first, second}};
#else
    return bytes_load_next(p, 64);
#endif
}

#if defined(ARMRT_NEON)
#include "dot/neon_float.h"
#if defined(__ARM_FEATURE_DOTPROD)
#include "dot/neon_dotprod.h"
#else
#include "dot/neon.h"
#endif
#elif defined(ARMRT_AVX512)
#include "dot/avx512.h"
#elif defined(ARMRT_AVX2)
#include "dot/avx2.h"
#else
#include "dot/portable.h"
#endif

#include "dot/slices.h"

#ifndef HAS_HALF_DOT /* the compiler drops the unused lanes */
#define int8_dot_half int8_dot
#endif

#ifndef HAS_WIDE_TILES
enum { TILE_PANELS = 1 };
PRIMITIVE void float_wide_loops(void *sums, size_t panels, size_t rows, wide_product *p) { __builtin_trap(); }
#define int8_wide_loops float_wide_loops
#endif

#if defined(ARMRT_IN_ORDER)
#include "dot/in_order.h"
#else
enum { IS_IN_ORDER = 0 };
#define float_rows_loop(...) ((void)0)
#define float_row_loop(...) ((void)0)
#define int8_rows_loop(...) ((void)0)
#define int8_row_loop(...) ((void)0)
#endif

#endif
