# One step of a matrix product: a word (4 bytes) of an input row times 64 bytes of weights, added to 16 channels.
# Four words that lie together are a vector.
from libc.stddef cimport ptrdiff_t

from simd cimport bytes64, f32x16, i8x16, i32x16


cdef extern from "dot.h" nogil:
    const int TILE_ROWS  # how many rows of one panel fit in registers
    const int ROW_PANELS  # how many panels of one row do
    const bint HAS_DOT_PRODUCT  # one instruction adds four int8 products to each lane
    const int INT8_GROUP  # how many consecutive weights of a channel lie together
    const bint INT8_IS_ROTATED  # whether a vector's steps take its inputs in the order that dot/neon.h describes
    const int INT8_EXACTNESS  # which weights need int8_dot_exact
    const int ALWAYS_EXACT, UNLESS_PAIR_OF_MINIMA, UNLESS_MINIMUM
    const int ALONE
    const bint CAN_SCHEDULE_ROWS  # whether this compiler reorders a tile of rows without spilling

    ctypedef struct float_inputs:
        pass
    ctypedef struct int8_inputs:
        pass

    # Reads a step's inputs. A vector's steps pass positions 0 to 3 and may share a load; a lone word passes ALONE.
    # By the end of the vector or the word, `p` has moved by `move`.
    void float_read(float_inputs* x, const char** p, int position, ptrdiff_t move)
    void int8_read(int8_inputs* x, const char** p, int position, ptrdiff_t move)
    bytes64 half_weights_next(const char** p)  # a step's weights, where only the lower 8 channels matter
    f32x16 float_dot(f32x16 total, bytes64 weights, const float_inputs* x)
    i32x16 int8_dot(i32x16 total, bytes64 weights, const int8_inputs* x)
    i32x16 int8_dot_exact(i32x16 total, bytes64 weights, const int8_inputs* x)
    i32x16 int8_dot_half(i32x16 total, bytes64 weights, const int8_inputs* x)  # only the lower 8 channels matter

    # For products whose lanes run along the row. Each quarter is 16 bytes, or 4 bytes and zeros.
    bytes64 load_four(const char* a, const char* b, const char* c, const char* d, size_t nbytes)
    i32x16 add_quads(i32x16 total, bytes64 a, bytes64 b)  # a quarter's 16 products join its four lanes

    # An in-order core has whole loops over the vectors of four rows or of one. They move the pointers as the steps do.
    const bint IS_IN_ORDER
    void float_rows_loop(f32x16* a, f32x16* b, f32x16* c, f32x16* d, const char** x0, const char** x1, const char** x2,
                         const char** x3, const char** weights, const ptrdiff_t* moves)
    void int8_rows_loop(i32x16* a, i32x16* b, i32x16* c, i32x16* d, const char** x0, const char** x1, const char** x2,
                        const char** x3, const char** weights, const ptrdiff_t* moves)
    void float_row_loop(f32x16* total, const char** x, const char** weights, const ptrdiff_t* moves)
    void int8_row_loop(i32x16* total, const char** x, const char** weights, const ptrdiff_t* moves)

    # Where a tile has several panels, one call adds all its products to sums that lie as [panel, row].
    # It has four rows, or eight rows and one panel.
    const int TILE_PANELS  # 1 or 4
    ctypedef struct wide_product:
        const char* rows[8]
        const char* weights
        size_t panel_bytes
        const ptrdiff_t* vector_moves
        const ptrdiff_t* word_moves
        ptrdiff_t move_to_words
        bint has_new_weights  # not those of the call before
        const char* ahead  # as in a `Lookahead`, with a step for each panel
        size_t ahead_step
    void float_wide_loops(f32x16* sums, size_t panels, size_t rows, wide_product* product)
    void int8_wide_loops(i32x16* sums, size_t panels, size_t rows, wide_product* product)

    # A slice is a vector's first BYTE_SLICE bytes, or its first FLOAT_SLICE floats.
    const bint HAS_ROOM_FOR_WINDOW  # a 3x3 window of slices and its weights fit in registers
    const bint SLIDES_BYTES  # and not floats alone
    const int BYTE_SLICE, FLOAT_SLICE
    i8x16 i8_load_slice(const void* p)
    void i8_store_slice(void* p, i8x16 a)
    f32x16 f32_load_slice(const void* p)
    void f32_store_slice(void* p, f32x16 a)
    size_t opaque(size_t offset)  # itself; the compiler cannot turn it into a moving pointer for each use
    # With HAS_DOT_PRODUCT alone, where add_quads gives each lane the products of its own four bytes.
    bytes64 interleave(i8x16 a, i8x16 b, i8x16 c, i8x16 d)  # each lane's four bytes together
