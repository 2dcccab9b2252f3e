/* Two multipliers with a latency of four cycles need eight sums or more, so a tile has several panels.
 *
 * vpdpbusd wants one side unsigned. So 128 is added to the inputs, and 128 times the weights is taken off again. */
enum { TILE_ROWS = 4, ROW_PANELS = 4, INT8_GROUP = 4, INT8_IS_ROTATED = 0, INT8_EXACTNESS = ALWAYS_EXACT };
#define HAS_WIDE_TILES
enum { TILE_PANELS = 4 };

typedef struct { __m512i word; } float_inputs, int8_inputs;
#define int8_read float_read
#define int8_dot_exact int8_dot
#define SIGN_BITS _mm512_set1_epi8(-128)

PRIMITIVE void float_read(float_inputs *x, const char **p, int position, ptrdiff_t move)
{
    x->word = _mm512_set1_epi32(next_word(p, position, move));
}

DEFINE(f32x16, float_dot, (f32x16 sum, bytes64 w, const float_inputs *x),
       _mm512_fmadd_ps((__m512)w.v[0], (__m512)x->word, sum.v[0]))

/* The work on `shared` is done once for all the calls that have it in common. */
PRIMITIVE i32x16 add_quads(i32x16 sum, bytes64 a, bytes64 shared)
{
    __m512i zero = _mm512_setzero_si512(), excess = _mm512_dpbusd_epi32(zero, SIGN_BITS, shared.v[0]);
    __m512i products = _mm512_dpbusd_epi32(_mm512_sub_epi32(zero, excess), a.v[0] ^ SIGN_BITS, shared.v[0]);
    return i32_add(sum, (i32x16){{products}});
}

PRIMITIVE i32x16 int8_dot(i32x16 sum, bytes64 w, const int8_inputs *x) { return add_quads(sum, w, (bytes64){{x->word}}); }

PRIMITIVE bytes64 load_four(const char *a, const char *b, const char *c, const char *d, size_t n)
{
    const char *quarters[4] = {a, b, c, d};
    __m512i r = _mm512_setzero_si512();
    EACH_OF_4(r = _mm512_inserti32x4(r, n == 16 ? i8_load(quarters[i]).v[0] : _mm_loadu_si32(quarters[i]), i))
    return (bytes64){{r}};
}

/* A last row of nothing but 128 can gather what each panel's int8 sums have in excess. */
typedef struct { __m512i sums[TILE_PANELS][2 * TILE_ROWS + 1]; } wide_tile;
typedef struct { int is_float, panels, rows, finds_excess; } wide_shape;

#define UNROLLED _Pragma("GCC unroll 16")

PRIMITIVE void wide_step(wide_shape s, wide_tile *t, const char *const *rows, ptrdiff_t offset, const char *weights,
                         size_t panel_bytes)
{
    __m512i w[TILE_PANELS];
    UNROLLED for (int panel = 0; panel < s.panels; panel++)
        w[panel] = _mm512_loadu_si512(weights + panel * panel_bytes);
    UNROLLED for (int row = 0; row < s.rows + s.finds_excess; row++) {
        __m512i x = _mm512_set1_epi32(row < s.rows ? load_word(rows[row] + offset) : 0);
        UNROLLED for (int panel = 0; panel < s.panels; panel++) {
            __m512i *sum = &t->sums[panel][row];
            if (s.is_float)
                *sum = (__m512i)_mm512_fmadd_ps((__m512)w[panel], (__m512)x, (__m512)*sum);
            else /* given the intrinsic, gcc copies each sum twice */
                __asm__("vpdpbusd %2, %1, %0" : "+v"(*sum) : "v"(x ^ SIGN_BITS), "v"(w[panel]));
        }
    }
}

PRIMITIVE void wide_loops(wide_shape s, __m512i *sums, wide_product *p)
{
    const char *rows[2 * TILE_ROWS], *weights = p->weights, *ahead = p->ahead;
    ptrdiff_t offset = 0, move;
    wide_tile t;
    UNROLLED for (int row = 0; row < s.rows; row++) {
        rows[row] = p->rows[row];
        UNROLLED for (int panel = 0; panel < s.panels; panel++)
            t.sums[panel][row] = sums[s.rows * panel + row];
    }
    EACH_OF_4(t.sums[i][s.rows] = _mm512_setzero_si512())
    for (const ptrdiff_t *moves = p->vector_moves; moves; moves = move ? moves + 1 : NULL) {
        UNROLLED for (int panel = 0; panel < s.panels; panel++)
            touch(ahead), ahead += p->ahead_step;
        EACH_OF_4(wide_step(s, &t, rows, offset + 4 * i, weights + 64 * i, p->panel_bytes))
        weights += 256, offset += move = *moves;
    }
    p->ahead = ahead;
    offset += p->move_to_words;
    for (const ptrdiff_t *moves = p->word_moves; moves; moves = move ? moves + 1 : NULL) {
        wide_step(s, &t, rows, offset, weights, p->panel_bytes);
        weights += 64, offset += move = *moves;
    }
    UNROLLED for (int panel = 0; panel < s.panels; panel++) {
        if (s.finds_excess)
            p->excess[panel].v[0] = t.sums[panel][s.rows];
        __m512i excess = s.is_float ? _mm512_setzero_si512() : p->excess[panel].v[0];
        UNROLLED for (int row = 0; row < s.rows; row++)
            sums[s.rows * panel + row] = _mm512_sub_epi32(t.sums[panel][row], excess);
    }
}

PRIMITIVE void wide_loops_by_panels(wide_shape s, void *sums, size_t panels, wide_product *p)
{
    EACH_OF_4(if (panels == i + 1) wide_loops((wide_shape){s.is_float, i + 1, s.rows, s.finds_excess}, sums, p))
}

PRIMITIVE void wide_loops_by_shape(int is_float, int finds_excess, void *sums, size_t panels, size_t rows, wide_product *p)
{
    if (rows == 2 * TILE_ROWS)
        wide_loops((wide_shape){is_float, 1, 2 * TILE_ROWS, finds_excess}, sums, p);
    else if (rows == TILE_ROWS || finds_excess) /* a short tile is never the first */
        wide_loops_by_panels((wide_shape){is_float, 0, TILE_ROWS, finds_excess}, sums, panels, p);
    else {
        EACH_OF_4(if (rows == i && i) wide_loops_by_panels((wide_shape){is_float, 0, i, 0}, sums, panels, p))
    }
}

static __attribute__((noinline, unused)) void float_wide_loops(void *sums, size_t panels, size_t rows, wide_product *p)
{
    wide_loops_by_shape(1, 0, sums, panels, rows, p);
}

static __attribute__((noinline, unused)) void int8_wide_loops(void *sums, size_t panels, size_t rows, wide_product *p)
{
    if (p->has_new_weights)
        wide_loops_by_shape(0, 1, sums, panels, rows, p);
    else
        wide_loops_by_shape(0, 0, sums, panels, rows, p);
}
