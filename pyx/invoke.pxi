# The way from `Interpreter.invoke` to the runner. After a run, Python's own code and data are out of the first caches,
# and entering it would cost a small model a tenth of its time. armrt/interpreter/ has a subclass of each of these.


cdef class TurnsBase:
    cdef public Turn current


cdef class SessionBase:
    cdef public object runner
    cdef public TurnsBase turns
    cdef public bint _can_repeat

    cpdef invoke(self, bint is_repeat=False):
        """A repeat only computes the last answer again, so it is part of no thread's turn."""
        runner = self.runner
        if runner is None:
            raise RuntimeError("the tensors are not allocated; call allocate_tensors() first, and after each resize")
        if not is_repeat and not self.turns.current.run_own():
            self._run_shared_turn()
        try:
            if type(runner) is Runner:
                (<Runner>runner).execute()
            else:
                runner.execute()
        except ValueError as error:
            self._can_repeat = False
            raise self._as_reported(error) from None
        self._can_repeat = True


cdef class InterpreterBase:
    cdef public SessionBase _main
    cdef public dict _views

    def invoke(self):
        """Runs once, without the GIL. Calls from several threads take turns.

        Like `get_tensor`, it raises RuntimeError if another thread has displaced the inputs that this one set.
        """
        if self._main is None:
            raise RuntimeError("this interpreter has no model: its __init__ did not finish")
        if self._views:
            self._refuse_if_viewed()
        SessionBase.invoke(self._main)
