# Tiles of four rows by several panels, where a panel is one register and four sums would leave the multipliers idle.
# A lone panel takes eight rows instead. The including module also defines wide_loops().

cdef inline void multiply_wide_tile(Epilogue epilogue, const Matrix* m, dot.wide_product* product, const Row* rows,
                                    size_t count, size_t first_panel, size_t panels) noexcept nogil:
    cdef Sum sums[4 * 4]
    cdef Sum* four
    cdef size_t i, parts = max(panels, count // 4)  # each has four rows of one panel
    cdef size_t row_step = count - 4, channel_step = PANEL if count == 4 else 0
    cdef size_t channel = first_panel * PANEL
    cdef const Row* row = rows
    cdef Tile t
    for i in range(parts):
        four = &sums[4 * i]
        four[0], product.rows[row - rows] = start(epilogue, m, row, channel), row.input
        four[1], product.rows[row - rows + 1] = start(epilogue, m, row + 1, channel), row[1].input
        four[2], product.rows[row - rows + 2] = start(epilogue, m, row + 2, channel), row[2].input
        four[3], product.rows[row - rows + 3] = start(epilogue, m, row + 3, channel), row[3].input
        row, channel = row + row_step, channel + channel_step
    wide_loops(sums, panels, count, product)
    for i in range(parts):
        four = &sums[4 * i]
        t.sum0, t.sum1, t.sum2, t.sum3 = four[0], four[1], four[2], four[3]
        finish_tile(epilogue, ROWS, m, rows + i * row_step, first_panel * PANEL + i * channel_step, &t)


cdef inline void multiply_short_tile(Epilogue epilogue, const Matrix* m, dot.wide_product* product, const Row* rows,
                                     size_t count, size_t first_panel, size_t panels) noexcept nogil:
    """The one to three rows that whole tiles leave over."""
    cdef Sum sums[4 * 4]
    cdef size_t row, panel
    for row in range(count):
        product.rows[row] = rows[row].input
        for panel in range(panels):
            sums[count * panel + row] = start(epilogue, m, rows + row, (first_panel + panel) * PANEL)
    product.has_new_weights = False
    wide_loops(sums, panels, count, product)
    for row in range(count):
        for panel in range(panels):
            finish_panel(epilogue, m, rows + row, (first_panel + panel) * PANEL, sums[count * panel + row])


cdef inline void multiply_wide_tiles(Epilogue epilogue, const Matrix* m, const Row* rows, size_t count,
                                     size_t first_panel, size_t end_panel, bint backwards) noexcept nogil:
    """Five panels go as three and two, since one alone is slow."""
    cdef size_t row, taken, panel, panels, left = end_panel - first_panel
    cdef dot.wide_product product
    cdef Lookahead next_panels
    product.vector_moves, product.word_moves = <const ptrdiff_t*>m.vector_moves, <const ptrdiff_t*>m.word_moves
    product.move_to_words, product.panel_bytes = m.move_to_words, m.panel_bytes
    while left:
        panels = 3 if left == 5 else min(left, <size_t>dot.TILE_PANELS)
        panel = first_panel + left - panels if backwards else end_panel - left
        next_panels = start_lookahead(m, panel + panels - 1, count // 4, backwards)
        product.weights, row = panel_weights(m, panel), 0
        product.ahead, product.ahead_step = next_panels.position, next_panels.step
        while row + 4 <= count:
            taken = 8 if panels == 1 and row + 8 <= count else 4
            product.has_new_weights = row == 0
            multiply_wide_tile(epilogue, m, &product, rows + row, taken, panel, panels)
            row += taken
        if row < count:
            multiply_short_tile(epilogue, m, &product, rows + row, count - row, panel, panels)
        left -= panels
