"""Notices when a thread is about to get the answer to another thread's inputs.

A turn is the writes before a run, the run, and the reads after it. Any threads may share that work, which is how an
interpreter is handed over. So a write is never refused: the thread that it displaces may have given up. That thread is
refused instead, if it comes back for its answer.
"""

from __future__ import annotations

import threading

from armrt._runner import Turn, TurnsBase

_DISPLACED = (
    "another thread changed the interpreter's inputs after this thread's set_tensor(), so the answer would be the"
    " other's. Hold a lock from set_tensor() to get_tensor(), or give each thread its own interpreter"
)


class _Caller:
    """What one thread has lost to others."""

    def __init__(self) -> None:
        self.overwritten: set[int] = set()  # the tensors that it wrote, and another wrote again before any run
        self.read_in_time: set[int] | None = None  # if another began the next turn, the tensors read before then
        self.was_refused = False

    def check(self, result: int | None = None) -> None:
        """Raises if the thread has lost its whole answer, or this part of it."""
        read = self.read_in_time
        is_too_late = read is not None and (not read if result is None else result not in read)
        if self.overwritten or is_too_late:
            self.was_refused = True
            raise RuntimeError(_DISPLACED)

    def start_again(self, index: int) -> None:
        """The thread writes this tensor."""
        self.overwritten = set() if self.was_refused else self.overwritten - {index}
        self.read_in_time, self.was_refused = None, False


class _CurrentThread(threading.local):
    """A thread's number will not do, since a new thread can get that of one which has ended."""

    def __init__(self) -> None:
        self.caller = _Caller()


class Turns(TurnsBase):
    """For one set of tensors. Its methods need the interpreter's lock, except `drop_view`.

    A thread that has the `current` turn to itself runs and reads through that, without the lock. Another thread's
    write replaces it, so an owner that is overtaken changes only the old one.
    """

    def __init__(self) -> None:
        self._thread = _CurrentThread()
        self.current = Turn({}, None)

    def write(self, index: int) -> None:
        if not self.current.write_own(index):
            self.current = self._taken_over(self._thread.caller, index)

    def resize(self, index: int) -> None:
        """It displaces others as a write does, but its thread awaits no answer."""
        self.write(index)
        del self.current.writers[index]

    def drop_view(self, index: int) -> None:
        """The thread may have written through its view after another's write, so neither can trust the tensor."""
        turn = self.current
        if index in self._thread.caller.overwritten and (writer := turn.writers.get(index)):
            writer.overwritten.add(index)
            turn.share()

    def run(self) -> None:
        turn, caller = self.current, self._thread.caller
        caller.check()
        caller.read_in_time = None
        if not turn.has_run or caller in turn.writers.values():
            turn.read.clear()
        turn.share()
        turn.has_run = True

    def read(self, index: int, is_result: bool) -> None:
        """A result is a tensor that a run computes, and not an input, a state or a constant."""
        caller = self._thread.caller
        caller.check(index if is_result else None)
        if is_result:  # any answer of its own was collected, so from here on it reads for others
            caller.read_in_time = None
        self.current.read.add(index)

    def _taken_over(self, caller: _Caller, index: int) -> Turn:
        turn = self.current
        if turn.has_run:
            for writer in turn.writers.values():
                writer.read_in_time = turn.read.copy()
            writers = {}
        else:
            writers = turn.writers.copy()
            if displaced := writers.pop(index, None):
                displaced.overwritten.add(index)
        caller.start_again(index)
        is_alone = not caller.overwritten and all(writer is caller for writer in writers.values())
        return Turn({**writers, index: caller}, caller if is_alone else None)
