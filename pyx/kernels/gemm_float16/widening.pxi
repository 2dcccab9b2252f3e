# Float32 arithmetic, a row at a time, for layers whose time goes on fetching their weights.
# It adds the products in the order of the float32 kernel, and the scales round nothing, so the results are the same.


cdef inline f32x16 widen_step(const char* weights, int step) noexcept nogil:
    return h.f32_load_normal_f16(weights + step * STEP_BYTES)


cdef inline f32x16 add_input(f32x16 total, f32x16 weights, const char* x, int position) noexcept nogil:
    return v.f32_mul_add(weights, v.f32_splat((<const float*>x)[position]), total)


cdef inline f32x16 add_vector(f32x16 total, const char* x, const char* weights) noexcept nogil:
    """Each step's weights are widened while those before are multiplied, for cores that issue in order."""
    prefetch(weights + h.WIDENED_LEAD)
    prefetch(weights + h.WIDENED_LEAD + 64)
    cdef f32x16 first = widen_step(weights, 0), second = widen_step(weights, 1)
    total = add_input(total, first, x, 0)
    first = widen_step(weights, 2)
    total = add_input(total, second, x, 1)
    second = widen_step(weights, 3)
    total = add_input(total, first, x, 2)
    return add_input(total, second, x, 3)


cdef inline f32x16 add_word(f32x16 total, const char* x, const char* weights) noexcept nogil:
    return add_input(total, widen_step(weights, 0), x, 0)


cdef inline f32x16 scaled_start(const Matrix* m, const Row* row, size_t panel) noexcept nogil:
    cdef v.i32x16 inverse_scales = v.i32_sub(v.i32_splat(254 << 23), v.f32_bits(scales_of(m, panel * PANEL)))
    return v.f32_mul(addend(m, row, panel * PANEL), v.f32_from_bits(inverse_scales))


cdef inline void finish_widened(Epilogue epilogue, const Matrix* m, const Row* row, size_t panel,
                                f32x16 total) noexcept nogil:
    cdef size_t channel = panel * PANEL
    store(epilogue, m, row, channel, m.channels - channel, v.f32_mul(total, scales_of(m, channel)))


cdef inline void multiply_row(Epilogue epilogue, int panels, const Matrix* m, const Row* row,
                              size_t panel) noexcept nogil:
    """By one panel, or by four."""
    cdef size_t pitch = m.panel_bytes
    cdef const char* weights = <const char*>m.weights + panel * pitch
    cdef const char* x = row.input
    cdef f32x16 a, b, c, d
    a = b = c = d = scaled_start(m, row, panel)
    if panels > 1:
        b, c, d = scaled_start(m, row, panel + 1), scaled_start(m, row, panel + 2), scaled_start(m, row, panel + 3)

    cdef const ptrdiff_t* moves = <const ptrdiff_t*>m.vector_moves
    cdef ptrdiff_t move = moves != NULL
    while move:
        a = add_vector(a, x, weights)
        if panels > 1:
            b = add_vector(b, x, weights + pitch)
            c = add_vector(c, x, weights + 2 * pitch)
            d = add_vector(d, x, weights + 3 * pitch)
        move = moves[0]
        moves += 1
        x += move
        weights += 4 * STEP_BYTES

    moves = <const ptrdiff_t*>m.word_moves
    move = moves != NULL
    x += m.move_to_words
    while move:
        a = add_word(a, x, weights)
        if panels > 1:
            b = add_word(b, x, weights + pitch)
            c = add_word(c, x, weights + 2 * pitch)
            d = add_word(d, x, weights + 3 * pitch)
        move = moves[0]
        moves += 1
        x += move
        weights += STEP_BYTES

    finish_widened(epilogue, m, row, panel, a)
    if panels > 1:
        finish_widened(epilogue, m, row, panel + 1, b)
        finish_widened(epilogue, m, row, panel + 2, c)
        finish_widened(epilogue, m, row, panel + 3, d)


cdef void multiply_widened(Epilogue epilogue, const Matrix* m, const Row* rows, size_t count, size_t first_panel,
                           size_t end_panel, bint backwards) noexcept nogil:
    cdef size_t i, panel, row, groups = (end_panel - first_panel) // h.WIDENED_PANELS
    if h.WIDENED_PANELS > 1 and m.is_one_stream:
        groups = 0
    for i in range(groups):
        panel = first_panel + (groups - 1 - i if backwards else i) * h.WIDENED_PANELS
        for row in range(count):
            multiply_row(epilogue, h.WIDENED_PANELS, m, &rows[row], panel)
    if h.WIDENED_PANELS > 1:
        for panel in range(first_panel + groups * h.WIDENED_PANELS, end_panel):
            for row in range(count):
                multiply_row(epilogue, 1, m, &rows[row], panel)


cdef void widened_sums(const Matrix* m, const Row* rows, size_t count, size_t first, size_t end,
                       bint backwards) noexcept nogil:
    multiply_widened(SUMS, m, rows, count, first, end, backwards)


cdef void widened_floats(const Matrix* m, const Row* rows, size_t count, size_t first, size_t end,
                         bint backwards) noexcept nogil:
    multiply_widened(FLOATS, m, rows, count, first, end, backwards)
