# An Interpreter's turn, while one thread has it alone. armrt/interpreter/turns.py has the rules for several.
from libc.stdint cimport uint64_t

cimport cython


cdef extern from "Python.h":
    ctypedef struct PyThreadState
    PyThreadState* PyThreadState_Get()
    uint64_t PyThreadState_GetID(PyThreadState* state)


cdef uint64_t this_thread() noexcept:
    """Never 0, and unlike the system's number for a thread, never used again."""
    return PyThreadState_GetID(PyThreadState_Get())


@cython.final
cdef class Turn:
    """`owner` stands for this thread, if the turn is its alone. For any other, the `_own` methods return False."""

    cdef readonly dict writers  # by tensor
    cdef readonly set read  # the tensors, since the run
    cdef public bint has_run
    cdef object owner
    cdef uint64_t owning_thread

    def __init__(self, dict writers not None, owner):
        self.writers, self.read, self.owner = writers, set(), owner
        self.owning_thread = 0 if owner is None else this_thread()

    def share(self):
        self.owning_thread = 0

    def write_own(self, index):
        if self.owning_thread != this_thread():
            return False
        if self.has_run:
            self.writers.clear()
            self.has_run = False
        self.writers[index] = self.owner
        return True

    cdef bint run_own(self) except -1:
        if self.owning_thread != this_thread():
            return False
        self.read.clear()
        self.has_run = True
        return True

    def read_own(self, index):
        """Ask after copying the tensor, so that the answer covers that."""
        if self.owning_thread != this_thread():
            return False
        self.read.add(index)
        return True
