# Tells from their bytes whether a call's inputs are those of the last call, moved along an axis.

from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy

cimport cython


# A search may compare this many times a window's bytes, so that even a signal that repeats itself costs little.
cdef enum:
    SEARCH_BUDGET = 4

# An input, as rows that each have time along them.
cdef struct Rows:
    const char* old
    const char* new
    size_t count, row_bytes, step_bytes


cdef inline uint64_t word_at(const char* start) noexcept:
    cdef uint64_t word
    memcpy(&word, start, sizeof(word))
    return word


cdef inline size_t equal_bytes(const char* left, const char* right, size_t nbytes) noexcept:
    """How many come before the first difference."""
    cdef size_t done = 0
    while done + sizeof(uint64_t) <= nbytes and word_at(left + done) == word_at(right + done):
        done += sizeof(uint64_t)
    while done < nbytes and left[done] == right[done]:
        done += 1
    return done


cdef size_t matching_rows(const Rows* rows, size_t hop) noexcept:
    """How many rows have moved by `hop` steps, before the first that has not."""
    cdef size_t row, start, shift = hop * rows.step_bytes
    for row in range(rows.count):
        start = row * rows.row_bytes
        if memcmp(rows.old + start + shift, rows.new + start, rows.row_bytes - shift):
            return row
    return rows.count


cdef size_t least_hop(const Rows* rows) noexcept:
    """The fewest steps by which the rows have moved, or 0 if none is found."""
    cdef size_t hop, nbytes, start, equal, matching
    cdef size_t compared = 0, budget = SEARCH_BUDGET * rows.count * rows.row_bytes
    cdef const char* old
    # Each comparison starts where the window first changes, since silence would match silence at every hop.
    cdef size_t change = equal_bytes(rows.new, rows.new + rows.step_bytes, rows.row_bytes - rows.step_bytes)
    for hop in range(1, rows.row_bytes // rows.step_bytes):
        old, nbytes = rows.old + hop * rows.step_bytes, rows.row_bytes - hop * rows.step_bytes
        if nbytes < rows.row_bytes // 4:  # too little overlap to gain from, and it could be chance
            break
        start = change if change + sizeof(uint64_t) <= nbytes else 0
        if nbytes >= sizeof(uint64_t) and word_at(old + start) != word_at(rows.new + start):
            continue
        equal = equal_bytes(old + start, rows.new + start, nbytes - start)
        if equal == nbytes - start:
            matching = matching_rows(rows, hop)
            if matching == rows.count:
                return hop
            equal += (matching + 1) * nbytes
        compared += equal
        if compared > budget:
            break
    return 0


@cython.final
cdef class Trail:
    """The latest window of a sequence, in the arrays of `ports`. `axes` has (input, axis) pairs for each way to move.

    A move is (the position of one of those ways, a number of steps). `serial` goes up by one exactly when the
    window moves. It changes with the arrays, so not even Ctrl-C can come between the two.
    """

    cdef tuple ports, axes
    cdef readonly uint64_t serial

    def __init__(self, tuple ports not None, tuple axes not None):
        self.ports, self.axes = ports, axes

    def restart(self, tuple arguments not None):
        """Takes a window that follows from no other. False if the ports do not take these arrays."""
        try:
            if not self.hold(arguments):
                return False
            self.bring_in(2)
            return True
        finally:
            self.let_go()

    def follow(self, tuple arguments not None, tuple likely_move not None):
        """Takes the window and returns the move, if it has moved. For the same window, the move has 0 steps.

        Returns None for any other window, and NotImplemented if the ports do not take these arrays.
        """
        try:
            if not self.hold(arguments):
                return NotImplemented
            move = self.find_move(likely_move)
            if move is not None and move[1]:
                self.bring_in(1)
            return move
        finally:
            self.let_go()

    cdef object find_move(self, tuple likely_move):
        cdef Py_ssize_t way
        cdef size_t hop = likely_move[1]
        cdef Rows rows
        if hop and self.has_moved(likely_move[0], hop):
            return likely_move
        for way in range(len(self.axes)):
            if self.has_moved(way, 0):
                return way, 0
            rows = self.rows_of(self.axes[way][0])
            hop = least_hop(&rows)
            if hop and self.has_moved(way, hop):
                return way, hop
        return None

    cdef int has_moved(self, Py_ssize_t way, size_t hop) except -1:
        cdef Rows rows
        for pair in self.axes[way]:
            rows = self.rows_of(pair)
            if hop * rows.step_bytes >= rows.row_bytes or matching_rows(&rows, hop) < rows.count:
                return False
        return True

    cdef Rows rows_of(self, tuple pair) except *:
        cdef Port port = self.ports[pair[0]]
        cdef Py_ssize_t axis = pair[1]
        cdef size_t step = port.step_bytes(axis)
        cdef const char* new = <const char*>port.view.buf
        return Rows(<const char*>port.start, new, port.row_count(axis), step * port.length[axis], step)

    cdef int hold(self, tuple arguments) except -1:
        cdef Port port
        if len(arguments) != len(self.ports):
            return False
        for port, argument in zip(self.ports, arguments):
            if not (port.hold(argument) and port.fits()):
                return False
        return True

    cdef void bring_in(self, uint64_t serial_step) noexcept:
        cdef Port port
        for port in self.ports:
            port.bring_in()
        self.serial += serial_step

    cdef void let_go(self) noexcept:
        cdef Port port
        for port in self.ports:
            port.let_go()


cdef class Watcher:
    """Executes as `whole` does. It enters Python, at `_execute_watched`, only when its `unwatched_runs` are used up."""

    cdef public Runner whole
    cdef public size_t unwatched_runs

    def execute(self):
        if self.unwatched_runs and self.whole is not None:
            self.unwatched_runs -= 1
            self.whole.execute()
        else:
            self._execute_watched()
