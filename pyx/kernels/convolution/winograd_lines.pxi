# Winograd's transforms along one axis, for all the channels of a line of pixels. They take a slice of the channels at
# a time, so that the whole line fits in registers. The including module defines the Slice and its arithmetic.
#
# A window of r taps makes m outputs from m + r - 1 products, one for each point: 0, infinity, and pairs +p and -p.
# With M the product of x**2 - p**2 over the pairs, and Q the same without the pair itself, the inputs are combined by
# the coefficients of M for 0, of x M for infinity, and of (x**2 +- p x) Q for a pair. Output i adds p**i times each
# point's product, and infinity's goes to the last output alone.

cdef enum:
    MAX_PAIRS = 4
    MAX_OUTPUTS = 4

cdef struct Pair:
    float powers[3]  # p, its square and its cube
    float others[MAX_PAIRS]  # the coefficients of Q in x**2, from the constant up

cdef struct Transform:
    size_t points, outputs
    float whole[MAX_PAIRS]  # the coefficients of M likewise
    Pair pairs[MAX_PAIRS]

cdef struct Terms:
    Slice x0, x1, x2, x3, x4

cdef struct Finish:  # how the last transform stores its outputs
    const char* bias
    float low, high


cdef inline Slice add_times(Slice total, float factor, Slice values) noexcept nogil:
    return slice_mul_add(slice_splat(factor), values, total)


cdef inline Terms every_other_pixel(size_t pairs, const char* source, size_t step) noexcept nogil:
    cdef Terms t
    t.x0 = load_slice(source)
    t.x1 = t.x2 = t.x3 = t.x4 = load_slice(source + 2 * step)
    if pairs > 1:
        t.x2 = load_slice(source + 4 * step)
    if pairs > 2:
        t.x3 = load_slice(source + 6 * step)
    if pairs > 3:
        t.x4 = load_slice(source + 8 * step)
    return t


cdef inline Slice combined(size_t degree, const float* coefficients, Terms t) noexcept nogil:
    """The coefficient of the last term is 1."""
    if degree == 0:
        return t.x0
    if degree == 1:
        return add_times(t.x1, coefficients[0], t.x0)
    cdef Slice total = t.x2
    if degree == 3:
        total = add_times(t.x3, coefficients[2], t.x2)
    elif degree == 4:
        total = add_times(add_times(t.x4, coefficients[3], t.x3), coefficients[2], t.x2)
    return add_times(add_times(total, coefficients[1], t.x1), coefficients[0], t.x0)


cdef inline void spread_pair(size_t pairs, const Pair* pair, Terms even, Terms odd, char* target,
                             size_t step) noexcept nogil:
    cdef Terms later = even
    later.x0, later.x1, later.x2, later.x3 = even.x1, even.x2, even.x3, even.x4
    cdef Slice even_part = combined(pairs - 1, pair.others, later)
    cdef Slice odd_part = combined(pairs - 1, pair.others, odd)
    store_slice(target, add_times(even_part, pair.powers[0], odd_part))
    store_slice(target + step, add_times(even_part, -pair.powers[0], odd_part))


cdef inline void spread_lines_of(size_t pairs, Transform t, Lines source, Lines target, size_t count,
                                 size_t nbytes) noexcept nogil:
    """The last slice overlaps the one before, if the channels do not fill it."""
    cdef size_t _line, offset, step = target.pixel
    cdef Terms even, odd
    cdef char* output
    for _line in range(count):
        offset = 0
        while offset < nbytes:
            offset = min(offset, nbytes - slice_bytes())
            even = every_other_pixel(pairs, source.start + offset, source.pixel)
            odd = every_other_pixel(pairs, source.start + offset + source.pixel, source.pixel)
            output = target.start + offset
            store_slice(output, combined(pairs, t.whole, even))
            store_slice(output + step, combined(pairs, t.whole, odd))
            spread_pair(pairs, &t.pairs[0], even, odd, output + 2 * step, step)
            if pairs > 1:
                spread_pair(pairs, &t.pairs[1], even, odd, output + 4 * step, step)
            if pairs > 2:
                spread_pair(pairs, &t.pairs[2], even, odd, output + 6 * step, step)
            if pairs > 3:
                spread_pair(pairs, &t.pairs[3], even, odd, output + 8 * step, step)
            offset += slice_bytes()
        source.start += source.line
        target.start += target.line


cdef void spread_lines(const Transform* t, const Lines* source, const Lines* target, size_t count,
                       size_t nbytes) noexcept nogil:
    """From the inputs of each line to a value for each point."""
    if t.points == 4:
        spread_lines_of(1, t[0], source[0], target[0], count, nbytes)
    elif t.points == 6:
        spread_lines_of(2, t[0], source[0], target[0], count, nbytes)
    elif t.points == 8:
        spread_lines_of(3, t[0], source[0], target[0], count, nbytes)
    else:
        spread_lines_of(4, t[0], source[0], target[0], count, nbytes)


cdef inline void gather_pair(const Pair* pair, const char* source, size_t step, Terms* y) noexcept nogil:
    cdef Slice plus = load_slice(source), minus = load_slice(source + step)
    cdef Slice even_part = slice_add(plus, minus), odd_part = slice_sub(plus, minus)
    y.x0 = slice_add(y.x0, even_part)
    y.x1 = add_times(y.x1, pair.powers[0], odd_part)
    y.x2 = add_times(y.x2, pair.powers[1], even_part)
    y.x3 = add_times(y.x3, pair.powers[2], odd_part)


cdef inline Terms gathered(size_t pairs, size_t outputs, const Transform* t, const char* source, size_t step,
                           Slice bias) noexcept nogil:
    """Two outputs, or four."""
    cdef Slice first = slice_add(load_slice(source), bias), last = slice_add(load_slice(source + step), bias)
    cdef Terms y
    y.x0, y.x1, y.x2, y.x3, y.x4 = first, bias, bias, last, last
    if outputs == 2:
        y.x1 = last
    gather_pair(&t.pairs[0], source + 2 * step, step, &y)
    if pairs > 1:
        gather_pair(&t.pairs[1], source + 4 * step, step, &y)
    if pairs > 2:
        gather_pair(&t.pairs[2], source + 6 * step, step, &y)
    if pairs > 3:
        gather_pair(&t.pairs[3], source + 8 * step, step, &y)
    return y


cdef inline void gather_lines_of(size_t pairs, Transform t, Lines source, Lines target, size_t count,
                                 size_t nbytes) noexcept nogil:
    """Reads and writes whole slices."""
    cdef size_t _line, offset
    cdef Terms y
    for _line in range(count):
        offset = 0
        while offset < nbytes:
            y = gathered(pairs, 2 * pairs, &t, source.start + offset, source.pixel, slice_splat(-0.0))
            store_slice(target.start + offset, y.x0)
            store_slice(target.start + offset + target.pixel, y.x1)
            if pairs > 1:
                store_slice(target.start + offset + 2 * target.pixel, y.x2)
                store_slice(target.start + offset + 3 * target.pixel, y.x3)
            offset += slice_bytes()
        source.start += source.line
        target.start += target.line


cdef void gather_lines(const Transform* t, const Lines* source, const Lines* target, size_t count,
                       size_t nbytes) noexcept nogil:
    """From the products of each line to its outputs, for the first of two axes."""
    if t.points == 4:
        gather_lines_of(1, t[0], source[0], target[0], count, nbytes)
    else:
        gather_lines_of(2, t[0], source[0], target[0], count, nbytes)


cdef inline Slice finish_slice(const Finish* f, char* target, Slice values, Slice energy) noexcept nogil:
    store_slice(target, slice_clamp(values, slice_splat(f.low), slice_splat(f.high)))
    return slice_mul_add(values, values, energy)


cdef inline void finish_lines_of(size_t pairs, size_t outputs, Transform t, Finish f, Lines source, char** pixels,
                                 float* energies, size_t count, size_t nbytes) noexcept nogil:
    cdef size_t _line, offset
    cdef char* targets[MAX_OUTPUTS]
    cdef Terms y, energy
    for _line in range(count):
        targets[0], targets[1], targets[2], targets[3] = pixels[0], pixels[1], pixels[outputs - 2], pixels[outputs - 1]
        energy.x0 = energy.x1 = energy.x2 = energy.x3 = slice_splat(0)
        offset = 0
        while offset < nbytes:
            offset = min(offset, nbytes - slice_bytes())
            y = gathered(pairs, outputs, &t, source.start + offset, source.pixel, load_slice(f.bias + offset))
            energy.x0 = finish_slice(&f, targets[0] + offset, y.x0, energy.x0)
            energy.x1 = finish_slice(&f, targets[1] + offset, y.x1, energy.x1)
            if outputs == 4:
                energy.x2 = finish_slice(&f, targets[2] + offset, y.x2, energy.x2)
                energy.x3 = finish_slice(&f, targets[3] + offset, y.x3, energy.x3)
            offset += slice_bytes()
        energies[0], energies[1] = sum_of_slice(energy.x0), sum_of_slice(energy.x1)
        if outputs == 4:
            energies[2], energies[3] = sum_of_slice(energy.x2), sum_of_slice(energy.x3)
        source.start += source.line
        pixels += outputs
        energies += outputs


cdef void finish_lines(const Transform* t, const Finish* f, const Lines* source, char** pixels, float* energies,
                       size_t count, size_t nbytes) noexcept nogil:
    """For the last axis. Also gives each pixel's energy: the sum of its squares, before the clamp."""
    if t.points == 4:
        finish_lines_of(1, 2, t[0], f[0], source[0], pixels, energies, count, nbytes)
    elif LANE_BYTES == 2 and t.outputs == 2 and t.points == 6:  # float16 takes five and seven taps in short tiles
        finish_lines_of(2, 2, t[0], f[0], source[0], pixels, energies, count, nbytes)
    elif LANE_BYTES == 2 and t.outputs == 2:
        finish_lines_of(3, 2, t[0], f[0], source[0], pixels, energies, count, nbytes)
    elif t.points == 6:
        finish_lines_of(2, 4, t[0], f[0], source[0], pixels, energies, count, nbytes)
    elif t.points == 8:
        finish_lines_of(3, 4, t[0], f[0], source[0], pixels, energies, count, nbytes)
    else:
        finish_lines_of(4, 4, t[0], f[0], source[0], pixels, energies, count, nbytes)
