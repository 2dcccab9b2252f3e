"""Matrix products with float16 weights. Each channel's weights are divided by its scale, which is a power of two.

The weights are [panel, step, 16 channels], and a step is one value of the input.
"""
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int16_t, uintptr_t

cimport float16 as h
cimport simd as v
from arithmetic cimport i16_max_lanes
from followers cimport follow_rows
from kernel cimport struct_bytes
from matrix cimport PANEL, Matrix, Row, Strides, multiply, multiply_fn, panel_count
from simd cimport f32x16, i16x16


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* p)

cdef enum:
    STEP_BYTES = 2 * PANEL

cdef enum Epilogue:
    SUMS  # whole vectors, added to the output if the matrix says so
    FLOATS  # clamped
    HALVES  # clamped float16, as is the bias. The weights have no scales


cdef inline f32x16 addend(const Matrix* m, const Row* row, size_t channel) noexcept nogil:
    return v.f32_load((<const float*>row.output if m.adds_to_output else <const float*>m.bias) + channel)


cdef inline f32x16 scales_of(const Matrix* m, size_t channel) noexcept nogil:
    return v.f32_load(<const float*>m.scales + channel)


cdef inline void store(Epilogue epilogue, const Matrix* m, const Row* row, size_t channel, size_t width,
                       f32x16 result) noexcept nogil:
    cdef float* target = <float*>row.output + channel
    if epilogue == SUMS:
        v.f32_store(target, result)
    else:
        v.f32_store_part(target, v.f32_clamp(result, v.f32_splat(m.low), v.f32_splat(m.high)), width)


include "gemm_float16/widening.pxi"
include "gemm_float16/arithmetic.pxi"
include "gemm_float16/slices.pxi"
include "convolution/winograd.pxi"

KERNELS = {}
ROUTINES = {"sums": <size_t>widened_sums, "floats": <size_t>widened_floats}
HAS_CONVERSION = h.HAS_FLOAT16_CONVERSION
HAS_ARITHMETIC = h.HAS_FLOAT16_ARITHMETIC
if h.HAS_FLOAT16_ARITHMETIC:
    KERNELS["narrow"] = (<size_t>narrow_images, pack_images)
    KERNELS["winograd"] = (<size_t>winograd, pack_winograd)
    KERNELS["winograd_tiles"] = (<size_t>winograd_tiles, pack_winograd)
    ROUTINES["narrowing_sums"] = <size_t>narrowing_sums
    ROUTINES["narrowing_floats"] = <size_t>narrowing_floats
    ROUTINES["narrowed_floats"] = <size_t>narrowed_floats
    ROUTINES["halves"] = <size_t>halves
