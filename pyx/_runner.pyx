"""Runs a program's instructions without the GIL. Compiled for the baseline of its architecture."""
from contextvars import ContextVar

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memcmp, memmove, memset

cimport system
from kernel cimport kernel_fn, struct_bytes

include "thread_pool.pxi"
include "lock.pxi"
include "arena.pxi"
include "instruction.pxi"
include "bands.pxi"
include "tape.pxi"
include "port.pxi"
include "params.pxi"
include "turn.pxi"
include "invoke.pxi"
include "trail.pxi"
include "feeder.pxi"


# Why `advance` has returned to Python.
cdef enum Pause:
    FINISHED, FAILED, NEEDS_PYTHON, CHECK_SIGNALS

cdef enum:
    COST_BETWEEN_SIGNAL_CHECKS = 1 << 26  # in the unit of an instruction's cost
    MAX_RANK = 32

# What an operand's offset counts from. Each external has a base of its own.
cdef enum Base:
    NO_BASE, ARENA_BASE, FIRST_EXTERNAL_BASE


cdef struct Operand:
    size_t base, start, offset

# How far a run has come.
cdef struct Cursor:
    size_t instruction
    size_t work_done  # of a kernel that runs in several chunks

globals().update(COST_BETWEEN_SIGNAL_CHECKS=COST_BETWEEN_SIGNAL_CHECKS, MAX_RANK=MAX_RANK, MAX_THREADS=MAX_THREADS)
globals().update(NO_BASE=NO_BASE, ARENA_BASE=ARENA_BASE, FIRST_EXTERNAL_BASE=FIRST_EXTERNAL_BASE)

# A function that a long run calls whenever it looks for Ctrl-C. It stops the run by raising.
stop_check = ContextVar("stop_check", default=None)


cpdef size_t address(array) except? 0:
    """Where a contiguous array starts."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    start = <size_t>view.buf
    PyBuffer_Release(&view)
    return start


def cpu_features():
    cdef int bits = system.cpu_feature_bits()
    names = (("neon", system.CPU_NEON), ("dotprod", system.CPU_DOTPROD), ("float16", system.CPU_FLOAT16),
             ("avx2", system.CPU_AVX2), ("avx512", system.CPU_AVX512))
    return [name for name, bit in names if bits & bit]


cdef void* allocate(size_t nbytes) except NULL:
    cdef void* memory = PyMem_Malloc(nbytes)
    if not memory:
        raise MemoryError
    return memory


cdef Py_hash_t hash_of_shapes(tuple arrays) except -1:
    try:
        return hash(tuple([array.shape for array in arrays]))
    except (AttributeError, TypeError):  # no runner takes such an argument
        return 0


cdef inline int call_kernel(const Instruction* instruction, void** tensors, char* scratch, size_t scratch_stride,
                            size_t first, size_t last) noexcept nogil:
    cdef kernel_fn kernel = <kernel_fn>instruction.kernel
    cdef const void* params = <const void*>instruction.params
    if first == last:
        return 0
    if instruction.threads > 1:
        return run_shared(kernel, params, tensors, scratch, scratch_stride, first, last, instruction.threads,
                          instruction.wakes)
    return kernel(params, tensors, scratch, first, last)


cdef class Runner:
    """A program bound to memory."""

    cdef const Instruction* instructions
    cdef size_t instruction_count
    cdef const Operand* operands  # the first is the scratch
    cdef size_t* bases
    cdef void** pointers  # the operands' addresses
    cdef bint has_moved  # whether those are out of date
    cdef size_t operand_count, base_count
    cdef size_t scratch_stride
    cdef Arena arena
    cdef Tape tape  # None unless the program has open sizes
    cdef list handlers  # for each instruction: its callback, the maker of its exception, or None
    cdef object keep_alive, attached
    cdef bint is_detached  # an `_attach` has failed, and may have left it resized for other arrays
    cdef tuple inputs, outputs  # Ports, for the first externals
    cdef Py_hash_t shapes_hash

    def __dealloc__(self):
        PyMem_Free(self.bases)
        PyMem_Free(self.pointers)

    def _load(self, instructions, operands, list bases, list handlers, Arena arena, size_t scratch_stride, keep_alive):
        """Takes arrays of packed Instructions and Operands, the externals' addresses, and the handlers."""
        cdef size_t i
        if self.arena is not None:
            raise RuntimeError("this runner already has a program")
        self.instructions, self.instruction_count = <const Instruction*>address(instructions), len(handlers)
        self.operands, self.operand_count = <const Operand*>address(operands), len(operands)
        self.pointers = <void**>allocate(self.operand_count * sizeof(void*))
        self.base_count = FIRST_EXTERNAL_BASE + len(bases)
        self.bases = <size_t*>allocate(self.base_count * sizeof(size_t))
        memset(self.bases, 0, self.base_count * sizeof(size_t))
        for i in range(FIRST_EXTERNAL_BASE, self.base_count):
            self.bases[i] = bases[i - FIRST_EXTERNAL_BASE]
        self.has_moved = True
        self.scratch_stride = scratch_stride
        self.handlers = handlers
        self.keep_alive = instructions, operands, keep_alive
        self.arena = arena

    def _set_ports(self, inputs, outputs, Tape tape=None):
        """Says how `_call` takes its arguments and gives its results. With a tape, their shapes follow it."""
        self.inputs, self.outputs, self.tape = tuple(inputs), tuple(outputs), tape
        self.shapes_hash = 0 if tape is not None else hash_of_shapes(self.inputs)

    def _pin_input(self, Py_ssize_t index, values):
        """From now on, `_call` takes only these values for that input: the program was made for them."""
        cdef Port port = self.inputs[index]
        port.array[...] = values
        port.is_pinned = True

    cpdef execute(self):
        """Runs once, without the GIL. Calls from several threads take turns."""
        self.begin()
        try:
            if self.is_detached:
                raise RuntimeError("another thread has resized the tensors")
            self.run(NULL)
        finally:
            self.end()

    def _call(self, tuple arguments):
        """Runs on these arguments, and returns a new array, or a tuple of them.

        Returns NotImplemented without running, unless each argument is a contiguous array that its port takes.
        """
        return self.call(arguments)

    def _attach(self, tuple arguments):
        """Like `_call`, but leaves the run to `execute`. The outputs are a tuple, which each run writes again.

        Every port must be in place.
        """
        self.begin()
        try:
            self.is_detached, self.attached = True, None
            results = self.take(arguments)
            if results is not NotImplemented:
                self.is_detached, self.attached = False, [array.data for array in (*arguments, *results)]
            return results
        finally:
            self.release(len(arguments))
            self.end()

    def _is_busy(self):
        return self.is_busy()

    def _retire(self):
        """Waits for the run in progress, then frees the ports and the arena, which no other runner may share.

        From then on `_call` returns NotImplemented.
        """
        self.begin()
        self.instruction_count = 0
        self.inputs = self.outputs = self.tape = self.handlers = None
        self.keep_alive = self.attached = self.arena.block = None
        self.arena.nbytes = 0
        self.end()

    def _profile(self):
        """Runs once, and returns the seconds spent in each instruction."""
        cdef size_t i
        cdef int64_t* spent = <int64_t*>allocate(self.instruction_count * sizeof(int64_t))
        try:
            for i in range(self.instruction_count):
                spent[i] = 0
            self.begin()
            try:
                self.run(spent)
            finally:
                self.end()
            return [spent[i] * 1e-9 for i in range(self.instruction_count)]
        finally:
            PyMem_Free(spent)

    cdef object call(self, tuple arguments):
        cdef Py_ssize_t i
        if self.inputs is None or len(arguments) != len(self.inputs):
            return NotImplemented
        self.begin()
        try:
            results = self.take(arguments)
            if results is NotImplemented:
                return results
            self.run(NULL)
            if len(self.outputs) == 1:
                return (<Port>self.outputs[0]).result(results[0])
            return tuple([(<Port>self.outputs[i]).result(results[i]) for i in range(len(self.outputs))])
        finally:
            self.release(len(arguments))
            self.end()

    cdef object take(self, tuple arguments):
        """Brings the arguments in, and returns what the outputs will be written to, or else NotImplemented."""
        cdef Py_ssize_t i, count = len(arguments)
        cdef Port port
        if self.inputs is None or count != len(self.inputs):  # it may have retired while this thread waited
            return NotImplemented
        for i in range(count):
            if not (<Port>self.inputs[i]).hold(arguments[i]):
                return NotImplemented
        if self.tape is not None and not self.resize():
            return NotImplemented
        for i in range(count):
            if not (<Port>self.inputs[i]).fits():
                return NotImplemented
        for i in range(count):
            self.place(i, (<Port>self.inputs[i]).bring_in())
        results = self.outputs
        for i in range(len(self.outputs)):
            port = <Port>self.outputs[i]
            if port.array is None:
                if results is self.outputs:
                    results = list(results)
                results[i] = port.new_array()
                self.place(count + i, address(results[i]))
        return results

    cdef bint resize(self) noexcept:
        cdef size_t i
        cdef const Source* source
        cdef Tape tape = self.tape
        cdef int64_t value
        for i in range(tape.source_count):
            source = &tape.sources[i]
            if source.external >= len(self.inputs):  # a stream's position, which is one of its states
                value = (<const int64_t*>self.bases[FIRST_EXTERNAL_BASE + source.external])[source.index]
            elif not (<Port>self.inputs[source.external]).read(source, &value):
                return False
            tape.set_input(source.input, value)
        if tape.is_current:
            return True
        self.has_moved = True  # offsets follow the tape too
        return tape.update()

    cdef inline void place(self, size_t external, size_t start) noexcept:
        if self.bases[FIRST_EXTERNAL_BASE + external] != start:
            self.bases[FIRST_EXTERNAL_BASE + external], self.has_moved = start, True

    cdef void release(self, Py_ssize_t count) noexcept:
        cdef Py_ssize_t i
        if self.inputs is not None:
            for i in range(min(count, len(self.inputs))):
                (<Port>self.inputs[i]).let_go()

    cdef int begin(self) except -1:
        """Takes the arena, for one run."""
        if self.arena is None:
            raise RuntimeError("nothing to run: workloads come from WorkloadFactory.create_workload")
        self.arena.lock()
        if self.arena.running:
            self.arena.unlock()
            self.arena.refuse_reentry()
        self.arena.running = True
        return 0

    cdef void locate_operands(self) noexcept:
        cdef size_t i
        cdef const Operand* operand
        self.bases[<size_t>ARENA_BASE], self.has_moved = self.arena.start, False
        for i in range(self.operand_count):
            operand = &self.operands[i]
            self.pointers[i] = <void*>(self.bases[operand.base] + operand.start + operand.offset)

    cdef bint is_busy(self) noexcept:
        return self.arena is not None and self.arena.running

    cdef void end(self) noexcept:
        self.arena.running = False
        self.arena.unlock()

    cdef int run(self, int64_t* spent) except -1:
        """Runs the whole program. Unless `spent` is null, each instruction's nanoseconds are added to it."""
        cdef Cursor cursor = Cursor(0, 0)
        cdef Pause pause
        cdef uintptr_t callers_mode
        cdef int64_t started
        if self.instruction_count == 0:
            return 0
        if self.has_moved or self.bases[<size_t>ARENA_BASE] != self.arena.start:  # a shared arena moves when it grows
            self.locate_operands()
        while True:
            with nogil:
                callers_mode = system.swap_float_mode(system.KERNEL_FLOAT_MODE)
                pause = self.advance(&cursor, spent)
                system.swap_float_mode(callers_mode)
            if pause == FINISHED:
                return 0
            if pause == FAILED:
                raise self.handlers[cursor.instruction]()
            if pause == NEEDS_PYTHON:
                started = system.nanoseconds()
                self.handlers[cursor.instruction]()
                if spent:
                    spent[cursor.instruction] += system.nanoseconds() - started
                cursor.instruction += 1
            PyErr_CheckSignals()
            check = stop_check.get()
            if check is not None:
                check()

    cdef Pause advance(self, Cursor* cursor, int64_t* spent) noexcept nogil:
        """Runs instructions until the program ends or Python is needed."""
        cdef size_t index, last
        cdef size_t cost = 0
        cdef const Instruction* instruction
        cdef void** tensors
        cdef char* scratch = <char*>self.pointers[0]
        cdef int64_t* iterations
        cdef int64_t started = 0
        while cursor.instruction < self.instruction_count:
            if cost >= COST_BETWEEN_SIGNAL_CHECKS:
                return CHECK_SIGNALS
            index = cursor.instruction
            instruction = &self.instructions[index]
            tensors = self.pointers + instruction.first_operand
            cost += instruction.chunk_cost
            if spent:
                started = system.nanoseconds()
            if instruction.opcode == KERNEL:
                last = min(cursor.work_done + instruction.chunk, instruction.work)
                if call_kernel(instruction, tensors, scratch, self.scratch_stride, cursor.work_done, last):
                    return FAILED
                if last == instruction.work:
                    cursor.instruction = index + 1
                    cursor.work_done = 0
                else:
                    cursor.work_done = last
            elif instruction.opcode == COPY:
                memmove(tensors[1], tensors[0], instruction.work)
                cursor.instruction = index + 1
            elif instruction.opcode == BANDS:
                last = min(cursor.work_done + instruction.chunk, instruction.work)
                call_chain(instruction, self.pointers, self.scratch_stride, cursor.work_done, last,
                           spent + index if spent else NULL)
                cursor.work_done = last
                if last == instruction.work:
                    cursor[0] = Cursor(instruction.target, 0)
            elif instruction.opcode == CALLBACK:
                return NEEDS_PYTHON
            elif instruction.opcode == COUNT_ITERATION:
                iterations = <int64_t*>tensors[0]
                iterations[0] += 1
                if iterations[0] > <int64_t>instruction.work:
                    return FAILED
                cursor.instruction = index + 1
            elif instruction.opcode == JUMP_UNLESS and (<const char*>tensors[0])[0]:
                cursor.instruction = index + 1
            else:  # a jump that is taken
                cursor.instruction = instruction.target
            if spent:
                spent[index] += system.nanoseconds() - started
        return FINISHED


include "caller.pxi"
