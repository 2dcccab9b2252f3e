# Pooling over [planes, depth, height, width], at a stride of 1 or 2 along the rows. A chunk of work is an output row.
#
# A band of rows is folded down its columns into scratch, and then along each row. For a maximum, the rows in scratch
# are padded with the lowest value. For an average, the few windows that a row's ends cut are made again one by one.

cdef enum:
    MAX_BAND_ROWS = 32
    PLANE_LEAD = 1024  # how far ahead to prefetch, in bytes

cdef struct Planes:
    Axis depth, height, width
    ptrdiff_t first_whole, end_whole  # the outputs of a row whose windows lie inside it
    size_t used_width  # the columns that some window reaches
    size_t input_bytes
    Fold fold
    bint counts_padding
    Arithmetic arithmetic
    int32_t lowest  # a word of the lowest value
    size_t band_rows, partial_row_bytes, margin_bytes  # in scratch, where each row starts with a margin

cdef struct Column:  # how many values were folded down it, and how many an average counts
    size_t data, counted

cdef struct Place:  # of an output row
    size_t plane
    ptrdiff_t z, y


cdef inline bint is_sum(Fold fold) noexcept nogil:
    return fold == SUM_FLOAT or is_short_sum(fold)


cdef inline size_t value_bytes_of(Fold fold) noexcept nogil:
    return 4 if MAX_FLOAT <= fold <= SUM_FLOAT else 2 if fold == MAX_INT16 else 1


cdef inline void fold_picked(const Sweep* s, Total* total, bytes64 picked, bint is_first) noexcept nogil:
    if s.fold == SUM_INT16:
        add_shorts(SUM_INT16, &total.shorts0, <const char*>&picked, 0, is_first)
    else:
        fold_as_loaded(s.fold, total, picked, is_first)


cdef inline void fold_two_taps(const Sweep* s, Total* total, const char* source, size_t tap,
                               bint is_first) noexcept nogil:
    """At a stride of 2, a tap and the next are the even and the odd lanes of the same two vectors."""
    source += tap * s.tap_step
    cdef bytes64 low = v.bytes_load(source), high = v.bytes_load(source + 64)
    fold_picked(s, total, v.bytes_every_other(low, high, s.tap_step, False), is_first)
    if tap + 1 < s.taps:
        fold_picked(s, total, v.bytes_every_other(low, high, s.tap_step, True), False)


cdef inline void fold_stretch(const Sweep* s, const Epilogue* epilogue, size_t stride, bint is_quarter,
                              const char* source, char* target) noexcept nogil:
    """A vector, or its first 16 bytes, when the compiler drops the work on the rest."""
    cdef Kind kind = SHORT_SUM if is_short_sum(s.fold) else QUARTERED if is_quarter else AS_LOADED
    cdef Total total
    cdef size_t tap
    if stride == 1:
        fold_any(kind, s, &total, source)
    else:
        fold_two_taps(s, &total, source, 0, True)
        for tap in range(2, s.taps, 2):
            fold_two_taps(s, &total, source, tap, False)
    if kind == QUARTERED:
        f32_store_quarter(target, v.bytes_as_f32(result_as_loaded(s, epilogue, &total)))
    else:
        store(kind, s, epilogue, &total, target)


cdef inline void fold_values(const Sweep* s, const Epilogue* epilogue, size_t stride, const char* source, char* target,
                             size_t length, size_t room) noexcept nogil:
    """At least 16 bytes of values. Vectors may spill over, up to `room` values; quarters overlap instead."""
    cdef size_t quarter = 16 // value_bytes_of(s.fold), lanes = 4 * quarter, done = 0
    if not is_short_sum(s.fold):
        while done + lanes // 2 < length and done + lanes <= room:
            fold_stretch(s, epilogue, stride, False, source + done * stride * s.source_bytes,
                         target + done * s.target_bytes)
            done += lanes
    while done < length:
        done = min(done, length - quarter)
        fold_stretch(s, epilogue, stride, True, source + done * stride * s.source_bytes, target + done * s.target_bytes)
        done += quarter


cdef inline void fold_values_by_window(Sweep s, const Epilogue* epilogue, size_t stride, const char* source,
                                       char* target, size_t length, size_t room) noexcept nogil:
    """Setting a field to the constant that it already holds gives the common windows their own code."""
    if v.IS_VECTOR_BUILD and s.rows == 1 and s.taps == 3:
        s.rows, s.taps = 1, 3
        fold_values(&s, epilogue, stride, source, target, length, room)
    elif v.IS_VECTOR_BUILD and s.rows == 1 and s.taps == 2:
        s.rows, s.taps = 1, 2
        fold_values(&s, epilogue, stride, source, target, length, room)
    elif v.IS_VECTOR_BUILD and s.rows == 2 and s.taps == 2:
        s.rows, s.taps = 2, 2
        fold_values(&s, epilogue, stride, source, target, length, room)
    else:
        fold_values(&s, epilogue, stride, source, target, length, room)


cdef inline Sweep plane_sweep(Fold fold, const Planes* p, bint writes_output) noexcept nogil:
    cdef size_t partial_bytes = 2 if is_short_sum(fold) else value_bytes_of(fold)
    cdef Sweep s
    memset(&s, 0, sizeof(s))  # so a quarter is loaded four times over, from the same place
    s.fold = SUM_INT16 if writes_output and is_short_sum(fold) else fold
    s.arithmetic = &p.arithmetic
    s.writes_output = writes_output
    s.source_bytes = partial_bytes if writes_output else value_bytes_of(fold)
    s.target_bytes = value_bytes_of(fold) if writes_output else partial_bytes
    return s


cdef inline void prefetch_rows(const char* start, size_t nbytes) noexcept nogil:
    cdef size_t offset
    for offset in range(0, nbytes, 64):
        v.prefetch(start + offset)


cdef inline void fold_plane_columns(Fold fold, const Planes* p, const char* planes, Place* place, size_t rows,
                                    char* partials, Column* columns) noexcept nogil:
    """For so many output rows from `place`, which moves on."""
    cdef Sweep s = plane_sweep(fold, p, False)
    cdef size_t row_bytes = p.width.length * s.source_bytes, row, start, end, earlier
    cdef size_t new_bytes = p.height.stride * row_bytes
    cdef Extent height, depth = extent(&p.depth, place.z, p.counts_padding)
    s.tap_step, s.row_step = row_bytes, p.height.length * row_bytes
    for row in range(rows):
        height = extent(&p.height, place.y, p.counts_padding)
        start = (place.plane * p.depth.length + depth.start) * s.row_step + height.start * row_bytes
        end = start + (depth.data - 1) * s.row_step + (height.data - 1) * row_bytes  # where the last tap starts
        if new_bytes <= 2 * PLANE_LEAD:  # in short rows the taps take turns, and a prefetcher loses track
            prefetch_rows(planes + end + PLANE_LEAD, new_bytes)
            for earlier in range(1, min(depth.data, <size_t>p.depth.stride)):
                prefetch_rows(planes + end + PLANE_LEAD - earlier * s.row_step, new_bytes)
        s.rows, s.taps = depth.data, height.data
        fold_values_by_window(s, NULL, 1, planes + start, partials, p.used_width,
                              (p.input_bytes - end) // s.source_bytes)
        if is_sum(fold):
            columns[row] = Column(depth.data * height.data, depth.counted * height.counted)
        elif p.end_whole < p.width.outputs:
            v.i32_store(partials + p.used_width * s.target_bytes, v.i32_splat(p.lowest))
        partials += p.partial_row_bytes
        place.y += 1
        if place.y == p.height.outputs:
            place.y, place.z = 0, place.z + 1
            if place.z == p.depth.outputs:
                place.z, place.plane = 0, place.plane + 1
            depth = extent(&p.depth, place.z, p.counts_padding)


cdef inline void average_windows(Fold fold, const Planes* p, Column column, const char* partials, char* target,
                                 ptrdiff_t first, ptrdiff_t end) noexcept nogil:
    """One by one, with the vectors' arithmetic."""
    cdef Extent width
    cdef ptrdiff_t x
    cdef size_t i
    cdef float real
    cdef int32_t whole, divisor, rounded
    for x in range(first, end):
        width = extent(&p.width, x, p.counts_padding)
        if fold == SUM_FLOAT:
            real = (<const float*>partials)[width.start]
            for i in range(width.start + 1, width.start + width.data):
                real += (<const float*>partials)[i]
            (<float*>target)[x] = real * (<float>1 / <float>(<double>column.counted * width.counted))
        else:
            whole = -p.arithmetic.input_zero * <int32_t>(column.data * width.data)
            divisor = column.counted * width.counted
            for i in range(width.start, width.start + width.data):
                whole += (<const int16_t*>partials)[i]
            rounded = (whole + (divisor // 2 if whole > 0 else -(divisor // 2))) // divisor  # ties away from zero
            target[x] = <char>(rounded + p.arithmetic.output_zero)


cdef inline void fold_plane_rows(Fold fold, const Planes* p, size_t rows, const char* partials, const Column* columns,
                                 char* target, size_t room) noexcept nogil:
    """`room` counts the values from `target` that may be written."""
    cdef Sweep s = plane_sweep(fold, p, True)
    cdef size_t row, outputs = p.width.outputs
    cdef Column column = Column(0, 0)
    cdef const char* source
    cdef Epilogue epilogue
    memset(&epilogue, 0, sizeof(epilogue))
    s.rows, s.row_step, s.taps, s.tap_step = 1, 0, p.width.window, s.source_bytes
    for row in range(rows):
        if is_sum(fold) and (columns[row].data != column.data or columns[row].counted != column.counted):
            column = columns[row]
            s.values, s.divisor = column.data * s.taps, <double>column.counted * s.taps
            prepare_epilogue(AS_LOADED if fold == SUM_FLOAT else SHORT_SUM, &s, &epilogue)
        source = partials - p.width.before * s.source_bytes
        if p.width.stride == 1:
            fold_values_by_window(s, &epilogue, 1, source, target, outputs, room)
        else:
            fold_values_by_window(s, &epilogue, 2, source, target, outputs, room)
        if is_sum(fold):
            average_windows(fold, p, column, partials, target, 0, p.first_whole)
            average_windows(fold, p, column, partials, target, p.end_whole, outputs)
        partials += p.partial_row_bytes
        target += outputs * s.target_bytes
        room -= outputs


cdef inline void pool_planes_as(Fold fold, const Planes* p, void** tensors, char* scratch, size_t first,
                                size_t last) noexcept nogil:
    cdef size_t rows, offset, slices = first // p.height.outputs
    cdef Place place = Place(slices // p.depth.outputs, slices % p.depth.outputs, first % p.height.outputs)
    cdef Column columns[MAX_BAND_ROWS]
    for offset in range(0, min(p.band_rows, last - first) * p.partial_row_bytes, 64):
        v.i32_store(scratch + offset, v.i32_splat(p.lowest))
    while first < last:
        rows = min(p.band_rows, last - first)
        fold_plane_columns(fold, p, <const char*>tensors[0], &place, rows, scratch + p.margin_bytes, columns)
        fold_plane_rows(fold, p, rows, scratch + p.margin_bytes, columns,
                        <char*>tensors[1] + first * p.width.outputs * value_bytes_of(fold),
                        (last - first) * p.width.outputs)
        first += rows


cdef int pool_planes(const void* params, void** tensors, void* scratch, size_t first, size_t last) noexcept nogil:
    cdef Planes p = (<const Planes*>params)[0]  # no store can change a local
    if not v.IS_VECTOR_BUILD:
        pool_planes_as(p.fold, &p, tensors, <char*>scratch, first, last)
    elif p.fold == MAX_INT8:
        pool_planes_as(MAX_INT8, &p, tensors, <char*>scratch, first, last)
    elif p.fold == MAX_UINT8:
        pool_planes_as(MAX_UINT8, &p, tensors, <char*>scratch, first, last)
    elif p.fold == MAX_INT16:
        pool_planes_as(MAX_INT16, &p, tensors, <char*>scratch, first, last)
    elif p.fold == MAX_FLOAT:
        pool_planes_as(MAX_FLOAT, &p, tensors, <char*>scratch, first, last)
    elif p.fold == MAX_OR_NAN:
        pool_planes_as(MAX_OR_NAN, &p, tensors, <char*>scratch, first, last)
    elif p.fold == SUM_FLOAT:
        pool_planes_as(SUM_FLOAT, &p, tensors, <char*>scratch, first, last)
    elif p.fold == SUM_INT8:
        pool_planes_as(SUM_INT8, &p, tensors, <char*>scratch, first, last)
    else:
        pool_planes_as(SUM_UINT8, &p, tensors, <char*>scratch, first, last)
    return 0
