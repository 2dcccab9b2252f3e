"""The tensors of one subgraph, by their indices in the file: LiteRT's resize, allocate and invoke cycle."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from armrt._runner import Arena, Runner, SessionBase
from armrt.core.errors import ModelError
from armrt.core.lazy import late_import
from armrt.core.tensor import aligned_zeros
from armrt.interpreter.outline import SubgraphOutline, TensorOutline, as_tflite
from armrt.interpreter.overlap import OverlapRunner, SettlingRunner, watching
from armrt.interpreter.resizing import Attached, ResizableRunners, SegmentedRunner
from armrt.interpreter.turns import Turns
from armrt.runtime.plan import Plan
from armrt.runtime.planning.planner import Planner
from armrt.runtime.request import Request

if TYPE_CHECKING:
    from armrt.frontends.source import Source
    from armrt.frontends.tflite.file import Subgraph
    from armrt.runtime.model.segment_chain import SegmentChain, Step

_LEFT_OUT = -1  # in place of an optional input
_HOW_TO_KEEP = (
    "; read an intermediate tensor after invoke() and before the inputs change, or pass"
    " experimental_preserve_all_tensors=True, which a model with state needs"
)
_SCALAR_TYPES = {"string": "S", "bfloat16": "uint16", "int4": "int8", "block-quantised int4": "int8"}


class SharedMemory:
    """What the subgraphs of one interpreter have in common."""

    def __init__(self) -> None:
        self.states: dict[str, np.ndarray] = {}  # by name, since signatures share resource variables
        # Runners on one arena take turns, so no signature loses another's update of a variable.
        self.arena = Arena()


class Session(SessionBase):
    """One subgraph. It keeps the intermediate tensors that have been read, or with `keeps_everything` all.

    `read` and `invoke` take the lock, `shared.arena`, if they need it. The caller holds it for every other change.
    """

    def __init__(
        self, number: int, outline: SubgraphOutline, planner: Planner, shared: SharedMemory, keeps_everything: bool
    ) -> None:
        self.number, self.outline = number, outline
        # None until allocated, and again after a resize.
        self.runner: Runner | OverlapRunner | SettlingRunner | SegmentedRunner | None = None
        self.shared = shared
        self.turns: Turns = Turns()
        self._planner = planner
        self._kept = list(planner.query(_computed_tensors, number)) if keeps_everything else []
        self._resizable = ResizableRunners(shared.arena, planner.options.memory_limit)
        self._chain: SegmentChain | None = None  # once a shape has been found to depend on the data
        self._has_state = False
        self._can_repeat = False  # whether the inputs are still those of the last invoke
        self._variables = outline.variables
        self._outlined = {index: TensorOutline(*fields) for index, fields in outline.tensors.items()}
        self._shapes: dict[int, tuple[int, ...]] = {}
        self._arrays: dict[int, np.ndarray] = {}
        self._ready: dict[int, np.ndarray] = {}  # `_arrays`, or nothing between a resize and its allocation
        self._initial: dict[int, np.ndarray] = {}
        self._results: set[int] = set()  # the outputs and the kept tensors

    @property
    def subgraph(self) -> Subgraph:
        """The file's own records. After a cached start, asking for them parses the file."""
        return as_tflite(self._planner.source).file.subgraphs[self.number]

    def shape(self, index: int) -> tuple[int, ...]:
        return self._shapes[index] if index in self._shapes else self._tensor(index).shape

    def resize(self, index: Any, size: Any, strict: bool) -> None:
        index, lengths = operator.index(index), np.array(size, np.int32)
        if lengths.ndim != 1:
            raise ValueError(f"the shape is {size!r}; expected a flat sequence of lengths")
        resizable = [*self.outline.inputs, *self._variables]
        if index not in resizable:
            raise RuntimeError(f"tensor {index} cannot be resized; expected an input or a state: one of {resizable}")
        tensor, shape = self._tensor(index), tuple(lengths.tolist())
        if any(length < 0 for length in shape):
            raise RuntimeError(f"{tensor} cannot take shape {shape}; expected no negative length")
        fixed = self._signature(tensor)
        if strict and (len(shape) != len(fixed) or any(old not in (-1, new) for old, new in zip(fixed, shape))):
            raise RuntimeError(f"{tensor} cannot take shape {shape} under strict; expected {fixed} (-1 is dynamic)")
        if shape != self.shape(index):
            self.turns.resize(index)
            self._shapes[index], self.runner, self._ready = shape, None, {}

    def allocate(self) -> None:
        """Inputs that keep their shape keep their values, as do resource variables. Variable tensors start afresh."""
        if self.runner is not None:
            return
        shapes = tuple(map(self.shape, self.outline.inputs))
        request = Request(shapes, self.number, carries_variables=True, kept=tuple(self._kept))
        try:
            runner = self._resized(request) or self._planned(request)
        except ModelError as error:
            raise RuntimeError(str(error)) from None
        self.reset_variables()
        self._can_repeat = False
        self.runner, self._ready = runner, self._arrays

    def _resized(self, request: Request) -> SettlingRunner | None:
        """None unless a runner that it already has takes these shapes."""
        if not self._resizable.entries:
            return None
        plan, _, _ = self._resizable.entries[0]
        nbytes = sum(
            math.prod(filter(None, shape)) * x.dtype.numpy.itemsize for shape, x in zip(request.shapes, plan.inputs)
        )
        if nbytes > self._planner.options.memory_limit or list(map(len, request.shapes)) != [
            len(x.shape) for x in plan.inputs
        ]:
            return None
        inputs = self._inputs_for(request, plan)
        attached = self._resizable.attach(inputs)
        return attached and SettlingRunner(attached.runner, self._adopt(request, inputs, attached))

    def _planned(self, request: Request) -> Runner | OverlapRunner | SettlingRunner | SegmentedRunner:
        plan, arena = self._planner.plan_for_call(request), self.shared.arena
        if plan.program.resizing and (capacity := self._resizable.capacity(plan, request)) is None:
            plan = self._planner.plan(request)  # which names the limit that the sizes have passed
        states = self._states_of(plan)
        if plan.program.resizing and not plan.handover:
            assert capacity
            self._resizable.add(plan, capacity, states)
            if resized := self._resized(request):
                return resized
            plan = self._planner.plan(request)
        inputs = self._inputs_for(request, plan)
        if plan.handover:
            with late_import():
                from armrt.runtime.model.segment_chain import SegmentChain
            self._chain = self._chain or SegmentChain(self._planner, arena, self._states_of)
            self._set_arrays(inputs, (), ())
            return SegmentedRunner(self._chain, arena, request, inputs, self._publish)
        outputs = [aligned_zeros(info.shape, info.dtype.numpy) for info in plan.outputs]
        return self._adopt(request, inputs, Attached(plan, plan.bind(inputs, outputs, states, arena), outputs))()

    def _adopt(
        self, request: Request, inputs: tuple[np.ndarray, ...], attached: Attached
    ) -> Callable[[], Runner | OverlapRunner]:
        """Makes its arrays the tensors. Returns the maker of a runner that looks for overlap."""
        plan, runner, outputs = attached
        self._states_of(plan)
        self._set_arrays(inputs, (*self.outline.outputs, *plan.kept), outputs)
        states, arena = self.shared.states, self.shared.arena
        return functools.partial(watching, runner, self._planner, request, plan, inputs, outputs, states, arena)

    def _publish(self, step: Step) -> None:
        if self.runner is not None:  # else another thread has resized the inputs meanwhile
            inputs = [self._arrays[index] for index in self.outline.inputs]
            self._set_arrays(inputs, (*self.outline.outputs, *step.plan.kept), step.results)
            self._ready = self._arrays

    def _inputs_for(self, request: Request, plan: Plan) -> tuple[np.ndarray, ...]:
        triples = zip(self.outline.inputs, request.shapes, plan.inputs)
        return tuple([_reused(self._arrays.get(index), shape, info.dtype.numpy) for index, shape, info in triples])

    def _states_of(self, plan: Plan) -> list[np.ndarray]:
        """The arrays that hold them, which are made if need be."""
        if not plan.states:
            return []
        initial = {index: plan.states[name].array for index, name in self._variables.items() if name in plan.states}
        for index, values in initial.items():
            if values.size != math.prod(self.shape(index)):
                raise RuntimeError(
                    f"the state, {self._tensor(index)}, has shape {self.shape(index)}; expected {values.shape} for"
                    " these inputs, so resize it too"
                )
        states = self.shared.states
        for name, state in plan.states.items():
            held = states.get(name)
            states[name] = _reused(held, state.info.shape, state.info.dtype.numpy)
            if states[name] is not held:
                states[name][...] = state.array
                if held is not None:
                    self._forget_runners()
        self._initial.update({index: values.reshape(self.shape(index)) for index, values in initial.items()})
        self._has_state = True
        return [states[name] for name in plan.states]

    def _set_arrays(self, inputs: Sequence[np.ndarray], results: Sequence[int], outputs: Sequence[np.ndarray]) -> None:
        arrays = dict(zip(results, outputs))
        for index, values in self._initial.items():
            if values.shape == self.shape(index):  # else it is resized, and its segment has not run since
                arrays[index] = self.shared.states[self._variables[index]].reshape(values.shape)
        arrays.update(zip(self.outline.inputs, inputs))
        self._arrays, self._results = arrays, set(results)
        variables = {index: self.shape(index) for index in self._variables}
        self._shapes = {**variables, **{index: array.shape for index, array in arrays.items()}}

    def _forget_runners(self) -> None:
        """They are for other outputs, or are bound to state that has been replaced."""
        self._resizable.entries, self._chain = [], None

    def _can_keep(self, index: int) -> bool:
        is_new = index not in self._kept and index in self._planner.source.computed_tensors(self.number)
        return is_new and self.runner is not None and self._can_repeat and not self._has_state

    def _keep(self, index: int) -> None:
        """Plans for an intermediate tensor, and repeats the last invoke. So only a program that reads one pays."""
        runner, self.runner = self.runner, None
        self._kept.append(index)
        self._forget_runners()
        try:
            self.allocate()
        except RuntimeError:
            self._kept.pop()
            self._forget_runners()
            self.runner = runner
            raise
        self.invoke(is_repeat=True)

    def reset_variables(self) -> None:
        for index, values in self._initial.items():
            if index in self._arrays:
                self._arrays[index][...] = values

    def _run_shared_turn(self) -> None:
        with self.shared.arena:
            self.turns.run()

    def _as_reported(self, error: ValueError) -> Exception:
        """LiteRT's class for a run that fails."""
        return RuntimeError(str(error)) if isinstance(error, ModelError) else error

    def writable_array(self, index: Any) -> np.ndarray:
        """`array`, for a caller that may change it. For an input that counts as a write, and otherwise as a read."""
        index = operator.index(index)
        array = self.array(index)
        if index in self.outline.inputs:
            self.turns.write(index)
            self._can_repeat = False
        else:
            self.turns.read(index, index in self._results)
        return array

    def array(self, index: int) -> np.ndarray:
        """The tensor's own memory."""
        if index in self._ready:
            return self._ready[index]
        if self._can_keep(index):
            self._keep(index)
            return self.array(index)
        tensor = self._tensor(index)
        constant = self.subgraph.tensors[index].constant
        if constant is not None:
            constant = constant.view()
            constant.flags.writeable = False
            return constant
        if self.runner is None:
            raise ValueError(f"{tensor} is not allocated; call allocate_tensors() first, and after each resize")
        if index in self.outline.outputs:
            raise ValueError(f"{tensor} has a shape that depends on the data; call invoke() first")
        hint = "" if index in self._kept else _HOW_TO_KEEP
        raise ValueError(f"{tensor} holds no values{hint}")

    def read(self, index: Any) -> Any:
        """A copy of the tensor. One without axes becomes a numpy scalar."""
        index = operator.index(index)
        array = self._ready.get(index)
        values = None if array is None else array.copy()
        if values is None or not self.turns.current.read_own(index):
            with self.shared.arena:
                values = self.array(index).copy()
                self.turns.read(index, index in self._results)
        return values if values.ndim else values[()]

    def write(self, index: Any, value: Any) -> None:
        index = operator.index(index)
        target = self._ready[index] if index in self._ready else self.array(index)
        value = np.asarray(value)
        self._can_repeat = False
        if value.dtype != target.dtype and value.dtype.newbyteorder("=") != target.dtype:
            raise ValueError(f"{self._cannot_set(index)} the value has type {value.dtype}; expected {target.dtype}")
        if value.shape != target.shape:
            raise ValueError(f"{self._cannot_set(index)} the value has shape {value.shape}; expected {target.shape}")
        try:
            target[...] = value
        except ValueError:
            raise ValueError(f"{self._cannot_set(index)} it is a constant") from None
        if not self.turns.current.write_own(index):
            self.turns.write(index)

    def details(self, index: int) -> dict[str, Any]:
        tensor = self._tensor(index)
        scales = np.array(tensor.scales, np.float32)
        zero_points = np.resize(np.array(tensor.zero_points, np.int64), scales.size).astype(np.int32)
        return {
            "name": tensor.name,
            "index": index,
            "shape": np.array(self.shape(index), np.int32),
            "shape_signature": np.array(self._signature(tensor), np.int32),
            "dtype": _scalar_type(tensor.type),
            "quantization": (float(scales[0]), int(zero_points[0])) if scales.size == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": scales,
                "zero_points": zero_points,
                "quantized_dimension": tensor.quantized_dimension if scales.size else 0,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }

    def operator_details(self, index: int) -> dict[str, Any]:
        operators, tensors = self.subgraph.operators, self.subgraph.tensors
        if not 0 <= index < len(operators):
            raise ValueError(f"the operator index is {index}; expected 0 to {len(operators) - 1}")
        inputs, outputs = operators[index].inputs, operators[index].outputs
        return {
            "index": index,
            "op_name": operators[index].name,
            "inputs": np.array(inputs, np.int32),
            "outputs": np.array(outputs, np.int32),
            "operand_types": [_scalar_type(tensors[number].type) for number in inputs if number != _LEFT_OUT],
            "result_types": [_scalar_type(tensors[number].type) for number in outputs],
        }

    def _tensor(self, index: int) -> TensorOutline:
        if index in self._outlined:
            return self._outlined[index]
        if not 0 <= index < len(self.subgraph.tensors):
            raise ValueError(f"the tensor index is {index}; expected 0 to {len(self.subgraph.tensors) - 1}")
        return TensorOutline.of(self.subgraph.tensors[index])

    def _signature(self, tensor: TensorOutline) -> tuple[int, ...]:
        return tensor.shape_signature if -1 in tensor.shape_signature else self.shape(tensor.number)

    def _cannot_set(self, index: int) -> str:
        return f"Cannot set tensor: for {self._tensor(index)},"


def _computed_tensors(source: Source, subgraph: int) -> list[int]:
    return source.computed_tensors(subgraph)


def _reused(array: np.ndarray | None, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`array` if it has this shape and type, else zeros that do."""
    if array is not None and (array.shape, array.dtype) == (shape, dtype):
        return array
    return aligned_zeros(shape, dtype)


def _scalar_type(name: str) -> type:
    try:
        return np.dtype(_SCALAR_TYPES.get(name, name)).type
    except TypeError:
        return np.object_
