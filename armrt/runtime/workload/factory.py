"""The workload factory, which binds operators to tensors, and `run` for a single use."""

from __future__ import annotations

from typing import Any

from armrt import _runner
from armrt.backends import choose_backend, usable_threads
from armrt.core.lazy import late_import
from armrt.core.tensor import TensorHandle, TensorInfo, as_handle
from armrt.ops.descriptor import Descriptor
from armrt.runtime.workload.operands import handles_of, output_infos, resolve
from armrt.runtime.workload.workload import Workload, new_workload


class Support:
    """True if a workload can be made; otherwise false, and `reason` says why."""

    def __init__(self, reason: str = "") -> None:
        self.reason = reason

    def __bool__(self) -> bool:
        return not self.reason

    def __repr__(self) -> str:
        return f"Support({self.reason!r})"


class MemoryManager:
    """One block of scratch memory, as large as its largest workload needs. Its workloads take turns."""

    def __init__(self) -> None:
        self._arena = _runner.Arena()

    @property
    def nbytes(self) -> int:
        """The size of the block."""
        return self._arena.nbytes


class WorkloadFactory:
    """Makes workloads for one backend: the one named, else ARMRT_BACKEND, else the fastest."""

    def __init__(self, backend: str | None = None, threads: int = 1) -> None:
        self.backend = choose_backend(backend)
        self.threads = usable_threads(threads)

    def create_tensor_handle(self, info: TensorInfo, array: Any = None) -> TensorHandle:
        """The same as `TensorHandle(info, array)`."""
        return TensorHandle(info, array)

    def is_supported(self, descriptor: Descriptor, inputs: Any, outputs: Any = None) -> Support:
        """Whether `create_workload` would accept these infos or handles. A false result has a `reason`."""
        try:
            resolve(descriptor, inputs, outputs)
        except (TypeError, ValueError) as error:
            return Support(str(error))
        return Support()

    def infer_outputs(self, descriptor: Descriptor, inputs: Any) -> list[TensorInfo]:
        """The infos of the outputs that follow from these inputs."""
        return output_infos(descriptor, inputs)

    def create_workload(
        self, descriptor: Descriptor, inputs: Any, outputs: Any = None, *, memory: MemoryManager | None = None
    ) -> Workload:
        """Checks and prepares an operator. Each tensor is a handle, an array, or an info to allocate.

        Outputs that are left out are inferred. Workloads that are given one `memory` share their scratch memory.
        """
        if memory is not None and not isinstance(memory, MemoryManager):
            raise TypeError(f"memory is a {type(memory).__name__}; expected a MemoryManager")
        inferred = resolve(descriptor, inputs, outputs)
        output_handles = handles_of("output", inferred if outputs is None else outputs)
        workload = new_workload(descriptor, handles_of("input", inputs), output_handles)
        with late_import():
            from armrt.runtime.workload.binding import bind_program
        bind_program(workload, descriptor, self.backend, self.threads, memory._arena if memory else None)
        return workload


def run(descriptor: Descriptor, *inputs: Any, outputs: Any = None, backend: str | None = None, threads: int = 1) -> Any:
    """Runs one operator once on arrays or handles. Returns an array, or a tuple if there are several."""
    takes_several = len(getattr(descriptor, "input_names", ())) > 1
    if takes_several and len(inputs) == 1 and isinstance(inputs[0], (list, tuple)):
        inputs = tuple(inputs[0])
    # One run need not follow its arrays, so they are converted here, once.
    tensors = [
        tensor if isinstance(tensor, (TensorInfo, TensorHandle)) else as_handle(f"input {index}", tensor).array
        for index, tensor in enumerate(inputs)
    ]
    workload = WorkloadFactory(backend, threads).create_workload(descriptor, tensors, outputs)
    workload.execute()
    results = tuple(handle.array for handle in workload.outputs)
    return results[0] if len(results) == 1 else results
