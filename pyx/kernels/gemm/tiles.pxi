# The loops of a matrix product, for float and int8 alike. The including module defines the types Sum, Inputs, Epilogue,
# Finish and Result, and read(), add(), settle(), rows_loop(), row_loop(), start(), is_plain(), prepare_finish(),
# finish() and store().
# Every tile adds a channel's products in the same order, so a row's result does not depend on the rows beside it.
from matrix cimport HALF_ROWS, PANELS, ROWS, SINGLE, SINGLE_EXACT, Lookahead, look_ahead, multiply_fn, start_lookahead


cdef struct Tile:
    Sum sum0, sum1, sum2, sum3
    Inputs x0, x1, x2, x3
    Result result0, result1, result2, result3
    # A tile of rows has many pointers to inputs and one to weights. A tile of panels has them the other way round.
    const char* many0
    const char* many1
    const char* many2
    const char* many3
    const char* one
    Lookahead next_panel


cdef inline f32x16 load_start(const float* values, const Row* row, size_t channel) noexcept nogil:
    """An in-order core copies a register sooner than it loads one. The others have load pipes to spare."""
    return v.f32_load(values + channel) if dot.IS_IN_ORDER else v.f32_load_for(values + channel, row.input)


cdef inline bint has_many_rows(Shape shape) noexcept nogil:
    return shape == ROWS or shape == HALF_ROWS


cdef inline Sum add_in_order(Sum total, v.bytes64 weights, const Inputs* x, Shape shape) noexcept nogil:
    """Compilers that reorder a tile run out of registers. Half a tile must be free to drop its unused lanes."""
    total = add(total, weights, x, shape)
    if shape == HALF_ROWS or (shape == ROWS and dot.CAN_SCHEDULE_ROWS):
        return total
    return settle(total)


cdef inline void step_rows(Shape shape, Tile* t, int position, ptrdiff_t move) noexcept nogil:
    cdef v.bytes64 weights = dot.half_weights_next(&t.one) if shape == HALF_ROWS else v.bytes_load_next(&t.one, 64)
    read(&t.x0, &t.many0, position, move)
    read(&t.x1, &t.many1, position, move)
    if dot.TILE_ROWS == 4:
        read(&t.x2, &t.many2, position, move)
        read(&t.x3, &t.many3, position, move)
    t.sum0 = add_in_order(t.sum0, weights, &t.x0, shape)
    t.sum1 = add_in_order(t.sum1, weights, &t.x1, shape)
    if dot.TILE_ROWS == 4:
        t.sum2 = add_in_order(t.sum2, weights, &t.x2, shape)
        t.sum3 = add_in_order(t.sum3, weights, &t.x3, shape)


cdef inline void step_row(Shape shape, Tile* t, int position, ptrdiff_t move) noexcept nogil:
    read(&t.x0, &t.one, position, move)
    cdef v.bytes64 following, weights = v.bytes_load_next(&t.many0, 64)
    if shape != PANELS:
        t.sum0 = add(t.sum0, weights, &t.x0, shape)
    elif dot.ROW_PANELS == 2:
        t.sum0 = add_in_order(t.sum0, weights, &t.x0, shape)
        t.sum1 = add_in_order(t.sum1, v.bytes_load_next(&t.many1, 64), &t.x0, shape)
    else:  # with registers to spare, each panel's weights load while the one before is multiplied, and no earlier
        following = v.bytes_load_next(&t.many1, 64)
        t.sum0 = add_in_order(t.sum0, weights, &t.x0, shape)
        weights = v.bytes_load_next(&t.many2, 64)
        t.sum1 = add_in_order(t.sum1, following, &t.x0, shape)
        following = v.bytes_load_next(&t.many3, 64)
        t.sum2 = add_in_order(t.sum2, weights, &t.x0, shape)
        t.sum3 = add_in_order(t.sum3, following, &t.x0, shape)


cdef inline void step(Shape shape, Tile* t, int position, ptrdiff_t move) noexcept nogil:
    if has_many_rows(shape):
        step_rows(shape, t, position, move)
    else:
        step_row(shape, t, position, move)


cdef inline void add_vectors(Shape shape, Tile* t, const ptrdiff_t* moves) noexcept nogil:
    cdef ptrdiff_t move = 1
    cdef int position
    if dot.IS_IN_ORDER and shape == ROWS:
        rows_loop(&t.sum0, &t.sum1, &t.sum2, &t.sum3, &t.many0, &t.many1, &t.many2, &t.many3, &t.one, moves)
        return
    if dot.IS_IN_ORDER and shape == SINGLE:
        row_loop(&t.sum0, &t.one, &t.many0, moves)
        return
    while move:
        move = moves[0]
        moves += 1
        if shape == ROWS:
            look_ahead(&t.next_panel)
        if v.IS_VECTOR_BUILD:
            step(shape, t, 0, move)
            step(shape, t, 1, move)
            step(shape, t, 2, move)
            step(shape, t, 3, move)
        else:
            for position in range(4):
                step(shape, t, position, move)


cdef inline void add_words(Shape shape, Tile* t, ptrdiff_t first_move, const ptrdiff_t* moves) noexcept nogil:
    cdef ptrdiff_t move = 1
    if has_many_rows(shape):
        t.many0 += first_move
        t.many1 += first_move
        t.many2 += first_move
        t.many3 += first_move
    else:
        t.one += first_move
    while move:
        move = moves[0]
        moves += 1
        step(shape, t, dot.ALONE, move)


cdef inline void accumulate(Shape shape, const Matrix* m, Tile* t) noexcept nogil:
    if m.vector_moves:
        add_vectors(shape, t, <const ptrdiff_t*>m.vector_moves)
    if m.word_moves:
        add_words(shape, t, m.move_to_words, <const ptrdiff_t*>m.word_moves)


cdef inline const char* panel_weights(const Matrix* m, size_t panel) noexcept nogil:
    return <const char*>m.weights + panel * m.panel_bytes


cdef inline void finish_rows(Epilogue epilogue, Shape shape, bint is_plain, const Finish* f, const Row* rows,
                             Tile* t) noexcept nogil:
    t.result0 = finish(epilogue, shape, is_plain, f, &rows[0], t.sum0)
    t.result1 = finish(epilogue, shape, is_plain, f, &rows[1], t.sum1)
    if dot.TILE_ROWS == 4:
        t.result2 = finish(epilogue, shape, is_plain, f, &rows[2], t.sum2)
        t.result3 = finish(epilogue, shape, is_plain, f, &rows[3], t.sum3)


cdef inline void store_rows(Epilogue epilogue, const Row* rows, size_t channel, size_t width, Tile* t) noexcept nogil:
    """The rows are copied first, or each address would be loaded only after the store before it."""
    cdef Row row0 = rows[0], row1 = rows[1], row2, row3
    if dot.TILE_ROWS == 4:
        row2, row3 = rows[2], rows[3]
    store(epilogue, &row0, channel, width, t.result0)
    store(epilogue, &row1, channel, width, t.result1)
    if dot.TILE_ROWS == 4:
        store(epilogue, &row2, channel, width, t.result2)
        store(epilogue, &row3, channel, width, t.result3)


cdef inline void finish_tile(Epilogue epilogue, Shape shape, const Matrix* m, const Row* rows, size_t channel,
                             Tile* t) noexcept nogil:
    """The rows are finished with no branch between them, so their latencies overlap."""
    cdef size_t width = m.channels - channel
    cdef Finish f
    if is_plain(epilogue, m):
        f = prepare_finish(epilogue, shape, m, channel)
        finish_rows(epilogue, shape, True, &f, rows, t)
    else:
        f = prepare_finish(epilogue, shape, m, channel)
        finish_rows(epilogue, shape, False, &f, rows, t)
    if shape == ROWS and width >= PANEL:  # a constant width makes a plain store
        store_rows(epilogue, rows, channel, PANEL, t)
    elif shape == HALF_ROWS and width == PANEL // 2:
        store_rows(epilogue, rows, channel, PANEL // 2, t)
    else:
        store_rows(epilogue, rows, channel, width, t)


cdef inline void multiply_rows(Epilogue epilogue, Shape shape, const Matrix* m, const Row* rows, size_t panel,
                               Lookahead* next_panel) noexcept nogil:
    """TILE_ROWS rows by one panel."""
    cdef Tile t
    cdef size_t channel = panel * PANEL
    t.one = panel_weights(m, panel)
    t.many0, t.sum0 = rows[0].input, start(epilogue, m, &rows[0], channel)
    t.many1, t.sum1 = rows[1].input, start(epilogue, m, &rows[1], channel)
    t.many2 = t.many3 = NULL
    if dot.TILE_ROWS == 4:
        t.many2, t.sum2 = rows[2].input, start(epilogue, m, &rows[2], channel)
        t.many3, t.sum3 = rows[3].input, start(epilogue, m, &rows[3], channel)
    t.next_panel = next_panel[0]
    accumulate(shape, m, &t)
    next_panel[0] = t.next_panel
    finish_tile(epilogue, shape, m, rows, channel, &t)


cdef inline void multiply_tiles(Epilogue epilogue, const Matrix* m, const Row* row, const Row* end, size_t panel,
                                Lookahead next_panel) noexcept nogil:
    """Whole tiles of rows by one panel."""
    if epilogue != SUMS and m.channels - panel * PANEL <= PANEL // 2:
        while row != end:
            multiply_rows(epilogue, HALF_ROWS, m, row, panel, &next_panel)
            row += dot.TILE_ROWS
    else:
        while row != end:
            multiply_rows(epilogue, ROWS, m, row, panel, &next_panel)
            row += dot.TILE_ROWS


cdef inline void finish_panel(Epilogue epilogue, const Matrix* m, const Row* row, size_t channel,
                              Sum total) noexcept nogil:
    cdef Finish f = prepare_finish(epilogue, SINGLE, m, channel)
    cdef Result result
    if is_plain(epilogue, m):
        result = finish(epilogue, SINGLE, True, &f, row, total)
    else:
        result = finish(epilogue, SINGLE, False, &f, row, total)
    store(epilogue, row, channel, m.channels - channel, result)


cdef inline void multiply_row(Epilogue epilogue, Shape shape, const Matrix* m, const Row* row,
                              size_t panel) noexcept nogil:
    """One row by ROW_PANELS panels, or by one."""
    cdef Tile t
    cdef size_t channel = panel * PANEL
    t.one = row.input
    t.many0, t.sum0 = panel_weights(m, panel), start(epilogue, m, row, channel)
    if shape == PANELS:
        t.many1, t.sum1 = t.many0 + m.panel_bytes, start(epilogue, m, row, channel + PANEL)
        if dot.ROW_PANELS == 4:
            t.many2, t.sum2 = t.many1 + m.panel_bytes, start(epilogue, m, row, channel + 2 * PANEL)
            t.many3, t.sum3 = t.many2 + m.panel_bytes, start(epilogue, m, row, channel + 3 * PANEL)
    accumulate(shape, m, &t)
    finish_panel(epilogue, m, row, channel, t.sum0)
    if shape == PANELS:
        finish_panel(epilogue, m, row, channel + PANEL, t.sum1)
        if dot.ROW_PANELS == 4:
            finish_panel(epilogue, m, row, channel + 2 * PANEL, t.sum2)
            finish_panel(epilogue, m, row, channel + 3 * PANEL, t.sum3)


cdef inline void multiply_lone_rows(Epilogue epilogue, const Matrix* m, const Row* first_row, const Row* end,
                                    size_t first_panel, size_t end_panel) noexcept nogil:
    """Each row by up to ROW_PANELS panels.

    An in-order core takes the panels one after another, so that its prefetcher has one stream of weights to follow.
    """
    cdef bint is_exact = MAY_NEED_EXACT_DOT and m.needs_exact_dot
    cdef bint is_together = v.IS_VECTOR_BUILD and not (dot.IS_IN_ORDER or is_exact or m.is_one_stream)
    cdef const Row* row = first_row
    cdef size_t panel
    if is_together and end_panel - first_panel == <size_t>dot.ROW_PANELS:
        while row != end:
            multiply_row(epilogue, PANELS, m, row, first_panel)
            row += 1
        return
    for panel in range(first_panel, end_panel):
        row = first_row
        while row != end:
            if is_exact:
                multiply_row(epilogue, SINGLE_EXACT, m, row, panel)
            else:
                multiply_row(epilogue, SINGLE, m, row, panel)
            row += 1


cdef inline bint takes_wide_tiles(const Matrix* m) noexcept nogil:
    """Their sums pass through memory, which the shortest rows do not repay."""
    return dot.TILE_PANELS > 1 and m.depth > 16


cdef inline void multiply_tiled(Epilogue epilogue, const Matrix* matrix, const Row* rows, size_t count,
                                size_t first_panel, size_t end_panel, bint backwards) noexcept nogil:
    cdef Matrix m = matrix[0]  # no store can change a local, so its fields stay in registers
    cdef size_t i, panel
    if takes_wide_tiles(&m):
        multiply_wide_tiles(epilogue, &m, rows, count, first_panel, end_panel, backwards)
        return
    for i in range(end_panel - first_panel):
        panel = end_panel - 1 - i if backwards else first_panel + i
        multiply_tiles(epilogue, &m, rows, rows + count, panel,
                       start_lookahead(&m, panel, count // dot.TILE_ROWS, backwards))


cdef inline size_t group_start(size_t number, size_t groups, size_t first_panel, bint backwards) noexcept nogil:
    """A group is the ROW_PANELS panels that a lone row takes together."""
    return first_panel + (groups - 1 - number if backwards else number) * dot.ROW_PANELS


cdef void multiply_mixed(const Matrix* m, const Row* rows, size_t tiled, size_t count, size_t first_panel,
                         size_t end_panel, bint backwards) noexcept nogil:
    """The rows outside a tile meet a group's weights while those are still in the cache."""
    cdef size_t i, first, end, groups = (end_panel - first_panel + dot.ROW_PANELS - 1) // dot.ROW_PANELS
    for i in range(groups):
        first = group_start(i, groups, first_panel, backwards)
        end = min(first + dot.ROW_PANELS, end_panel)
        (<multiply_fn>m.multiply)(m, rows, tiled, first, end, backwards)
        (<multiply_fn>m.multiply)(m, rows + tiled, count - tiled, first, end, backwards)


cdef inline void multiply_as(Epilogue epilogue, const Matrix* m, const Row* rows, size_t count,
                             size_t first_panel, size_t end_panel, bint backwards) noexcept nogil:
    """`backwards` starts with the panels that the call before left in the cache."""
    if epilogue != SUMS and m.is_narrow:
        multiply_narrow(epilogue, m, rows, count)
        return
    cdef bint has_tiles = v.IS_VECTOR_BUILD and not (MAY_NEED_EXACT_DOT and m.needs_exact_dot)
    cdef size_t tiled = count - count % dot.TILE_ROWS if has_tiles else 0
    cdef size_t i, first, groups = (end_panel - first_panel + dot.ROW_PANELS - 1) // dot.ROW_PANELS
    if not tiled:
        for i in range(groups):
            first = group_start(i, groups, first_panel, backwards)
            multiply_lone_rows(epilogue, m, rows, rows + count, first, min(first + dot.ROW_PANELS, end_panel))
    elif tiled == count or takes_wide_tiles(m):
        multiply_tiled(epilogue, m, rows, count, first_panel, end_panel, backwards)
    else:
        multiply_mixed(m, rows, tiled, count, first_panel, end_panel, backwards)


PANEL_CHANNELS = PANEL
ROWS_PER_TILE = dot.TILE_ROWS
PANELS_PER_ROW = dot.ROW_PANELS
