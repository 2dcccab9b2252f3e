"""The classes and functions of `tflite_runtime.interpreter`, with its names, arguments and exception types."""

from __future__ import annotations

import ctypes
import enum
import operator
import os
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from armrt._runner import InterpreterBase
from armrt.backends import choose_backend, usable_threads
from armrt.core import limits
from armrt.core.arguments import integer
from armrt.frontends.files import checked_memory_limit, read_model_file
from armrt.interpreter.outline import SubgraphOutline, outline_file
from armrt.interpreter.session import Session, SharedMemory
from armrt.runtime.planning.planner import CacheFolder, Planner
from armrt.runtime.precision.choice import Precision, as_option, choose_precision
from armrt.runtime.request import Options

_NO_DELEGATES = "armrt runs on the CPU and takes no delegates"


class OpResolverType(enum.Enum):
    """Accepted and ignored: armrt has one set of operators."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Delegate:
    """Cannot be made: it fails as LiteRT's does without the library (OSError) or its device (ValueError)."""

    def __init__(self, library: str, options: Any = None) -> None:
        ctypes.CDLL(library)
        raise ValueError(f"Failed to load delegate from {library}: {_NO_DELEGATES}")


def load_delegate(library: str, options: Any = None) -> Delegate:
    """Always fails, as `Delegate` does, so that a program's fallback to the CPU runs."""
    return Delegate(library, options)


class Interpreter(InterpreterBase):
    """Runs a .tflite model through LiteRT's interface. ARMRT_BACKEND and ARMRT_CACHE apply to it."""

    def __init__(
        self,
        model_path: str | bytes | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Any = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        memory_limit: int = limits.MEMORY,
        precision: Precision = None,
        cache: CacheFolder = None,
    ) -> None:
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError(f"num_threads is {num_threads!r}; expected an int of at least 1")
        if experimental_delegates:
            raise ValueError(_NO_DELEGATES)
        OpResolverType(getattr(experimental_op_resolver_type, "value", experimental_op_resolver_type))
        memory_limit = checked_memory_limit(memory_limit)
        data = _model_bytes(model_path, model_content, memory_limit)
        threads = usable_threads(num_threads or 1)
        options = Options(choose_backend(None), threads, True, memory_limit, as_option(choose_precision(precision)))
        self._planner = Planner(data, options, cache)
        subgraphs, self._signatures = self._planner.query(outline_file)
        shared, keeps_everything = SharedMemory(), bool(experimental_preserve_all_tensors)
        self._sessions = [
            Session(number, SubgraphOutline(*fields), self._planner, shared, keeps_everything)
            for number, fields in enumerate(subgraphs)
        ]
        self._main: Session = self._sessions[0]
        self._lock = shared.arena
        self._views: dict[int, weakref.ref[np.ndarray]] = {}

    def get_input_details(self) -> list[dict[str, Any]]:
        return [self._main.details(index) for index in self._main.outline.inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [self._main.details(index) for index in self._main.outline.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        session = self._session(subgraph_index)
        return [session.details(tensor.index) for tensor in session.subgraph.tensors]

    def num_subgraphs(self) -> int:
        return len(self._sessions)

    def resize_tensor_input(self, input_index: int, tensor_size: Any, strict: bool = False) -> None:
        """Takes effect at the next `allocate_tensors`. With `strict`, only dynamic axes may change."""
        with self._lock:
            self._refuse_if_viewed()
            self._main.resize(input_index, tensor_size, strict)

    def allocate_tensors(self) -> None:
        """Prepares the model for the inputs' shapes. Does nothing if they have not changed."""
        with self._lock:
            self._refuse_if_viewed()
            self._main.allocate()

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copies `value` in. It must have the tensor's type and shape."""
        with self._lock:
            self._main.write(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        """A copy of the tensor's values: an array or, if it has no axes, a numpy scalar."""
        session = self._session(subgraph_index) if subgraph_index else self._main
        return session.read(tensor_index)

    def tensor(self, tensor_index: int) -> Callable[[], Any]:
        """A function that gives a view of the tensor. Drop the view before invoking, resizing or allocating."""

        def view() -> Any:
            with self._lock:
                array = self._main.writable_array(tensor_index)
                if not array.ndim and tensor_index in self._main.outline.outputs:
                    return array[()]
                return self._tracked_view(operator.index(tensor_index), array)

        return view

    def reset_all_variables(self) -> None:
        """Returns variable tensors, such as a fused LSTM's state, to zero. Resource variables keep their values."""
        with self._lock:
            self._main.reset_variables()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": list(signature["inputs"]), "outputs": list(signature["outputs"])}
            for key, signature in self._get_full_signature_list().items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key can be left out if the model has exactly one signature."""
        keys = list(self._signatures)
        if signature_key is None and len(keys) == 1:
            return SignatureRunner(self, keys[0])
        return SignatureRunner(self, signature_key)

    # These four are private in LiteRT too, but programs that inspect models call them.

    def _get_ops_details(self) -> list[dict[str, Any]]:
        return [self._get_op_details(index) for index in range(len(self._main.subgraph.operators))]

    def _get_op_details(self, op_index: int) -> dict[str, Any]:
        return self._main.operator_details(int(op_index))

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> dict[str, Any]:
        return self._session(int(subgraph_index)).details(int(tensor_index))

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            key: {"inputs": dict(sorted(inputs.items())), "outputs": dict(sorted(outputs.items()))}
            for key, (_, inputs, outputs) in sorted(self._signatures.items())
        }

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Interpreter cannot be pickled or copied; the Model that armrt.load returns can")

    def _session(self, subgraph_index: int) -> Session:
        return self._sessions[integer("subgraph_index", subgraph_index, 0, len(self._sessions) - 1)]

    def _tracked_view(self, index: int, array: np.ndarray) -> np.ndarray:
        # Made from a buffer, so that it, and not `array`, becomes the base of every view of it.
        root = np.asarray(array.data)
        views, turns, key = self._views, self._main.turns, id(root)

        def forget(_: object) -> None:
            turns.drop_view(index)
            del views[key]

        views[key] = weakref.ref(root, forget)
        return root

    def _refuse_if_viewed(self) -> None:
        if self._views:
            raise RuntimeError(
                "There is at least 1 reference to internal data: a view from tensor(), or a slice of one, is alive. "
                "Keep only the function that tensor() returns, or use get_tensor()."
            )


class SignatureRunner:
    """Calls one signature with arrays by name, and returns a dict of arrays by name."""

    def __init__(self, interpreter: Interpreter, signature_key: str | None) -> None:
        signatures = interpreter._signatures
        if signature_key not in signatures:
            raise ValueError(f"signature_key is {signature_key!r}; the model's signatures are {list(signatures)}")
        number, inputs, outputs = signatures[signature_key]
        self._session = interpreter._sessions[number]
        self._inputs, self._outputs = dict(sorted(inputs.items())), dict(sorted(outputs.items()))

    def __call__(self, /, **arrays: Any) -> dict[str, Any]:
        if arrays.keys() != self._inputs.keys():
            raise ValueError(f"the inputs are {list(arrays)}; expected {list(self._inputs)}")
        session = self._session
        values = [(self._inputs[name], np.asarray(value)) for name, value in arrays.items()]
        with session.shared.arena:
            for index, value in values:
                if value.shape != session.shape(index):
                    session.resize(index, value.shape, strict=False)
            session.allocate()
            for index, value in values:
                session.write(index, value)
            session.invoke()
            return {name: session.read(index) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._session.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._session.details(index) for name, index in self._outputs.items()}


def _model_bytes(path: Any, content: Any, memory_limit: int) -> bytes:
    has_content = content is not None and len(content) > 0
    if bool(path) == has_content:
        raise ValueError("expected either model_path or model_content, and not both")
    if not path:
        if not isinstance(content, bytes):
            raise TypeError(f"model_content is a {type(content).__name__}; expected bytes")
        return read_model_file(content, memory_limit)
    try:
        return read_model_file(os.fsdecode(path), memory_limit)
    except OSError as error:
        raise ValueError(f"Could not open {os.fsdecode(path)!r}: {error.strerror}") from None
