"""`InferenceSession`, with onnxruntime's names and arguments."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from armrt import _runner
from armrt.core import limits
from armrt.core.errors import warn
from armrt.core.lazy import late_import
from armrt.onnxruntime.binding import IOBinding
from armrt.onnxruntime.environment import CPU_PROVIDER
from armrt.onnxruntime.errors import Fail, translated
from armrt.onnxruntime.metadata import ModelMetadata, NodeArg, declarations
from armrt.onnxruntime.options import RunOptions, SessionOptions
from armrt.onnxruntime.selections import Selections
from armrt.onnxruntime.threads import thread_limit
from armrt.onnxruntime.values import OrtValue
from armrt.runtime.model.model import Model
from armrt.runtime.precision.choice import Precision


class InferenceSession:
    """Runs an ONNX model through onnxruntime's interface, from any thread. Other arguments are accepted and ignored."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        precision: Precision = None,
        **ignored: Any,
    ) -> None:
        # These four are private in onnxruntime too, but programs read them.
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, (str, os.PathLike)) else None
        self._sess_options = sess_options or SessionOptions()
        self._providers = [CPU_PROVIDER]
        self._provider_options: dict[str, dict[str, str]] = {CPU_PROVIDER: {}}

        self.set_providers(providers)
        threads = thread_limit(self._sess_options.intra_op_num_threads)
        try:
            self._serve(Model(path_or_bytes, threads=threads, precision=precision))
        except (ValueError, OSError) as error:
            raise translated(error) from None

    def _serve(self, model: Model) -> None:
        self._model, self._selections, self._input_names = model, Selections(model), model.input_names
        ports = list(enumerate(model._input_ports))
        self._scalar_inputs = [position for position, port in ports if not (port.info.shape or port.has_any_rank)]
        self._narrow_inputs = [position for position, port in ports if port.info.dtype.is_quantized]
        self._with_more_inputs: dict[Model, InferenceSession] = {}

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[np.ndarray]:
        """The named outputs, or all of them, for the arrays that `input_feed` holds by name. No others are computed."""
        # After a large model's run, each part of Python that this method enters must come from memory again.
        arguments = []
        for name in self._input_names:
            if name not in input_feed:
                raise self._wrong_inputs(input_feed)
            arguments.append(input_feed[name])
        if len(arguments) != len(input_feed):
            return self._taking(input_feed).run(output_names, input_feed, run_options)
        try:
            for position in self._scalar_inputs:
                if getattr(arguments[position], "shape", ()) == (1,):  # onnxruntime takes this for a scalar
                    arguments[position] = arguments[position].reshape(())
            for position in self._narrow_inputs:
                arguments[position] = self._unrounded(position, arguments[position])
            names = tuple(output_names) if output_names else ()
            selection = self._selections.recent.get(names) or self._selections.add(names)
            call, order = selection.call, selection.order
            results = call(*arguments) if run_options is None else _until_terminated(call, arguments, run_options)
        except (ValueError, TypeError) as error:
            raise translated(error) from None
        outputs = [*results] if type(results) is tuple else [results]
        return outputs if order is None else [outputs[position] for position in order]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: value.numpy() for name, value in input_dict_ort_values.items()}
        return [OrtValue(array) for array in self.run(output_names, feed, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[np.ndarray], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs, and calls `callback(outputs, user_data, error)`. `error` is a message, or empty."""
        if not all(name in input_feed for name in self._input_names):
            raise self._wrong_inputs(input_feed)
        names, feed = list(output_names or ()), dict(input_feed)

        def run_and_report() -> None:
            try:
                outputs, message = self.run(names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            callback(outputs, user_data, message)

        task = _background_threads(os.getpid()).submit(run_and_report)
        task.add_done_callback(lambda done: done.result())  # which logs an exception from the callback

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise ValueError("the IOBinding is another session's; expected one from this session's io_binding()")
        iobinding._run(run_options)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs as the file declares them, without those that have a default."""
        return [NodeArg(name, type, list(shape)) for name, type, shape in self._declared("inputs")]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, which a run may replace."""
        return [NodeArg(name, type, list(shape)) for name, type, shape in self._declared("defaults")]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs as the file declares them."""
        return [NodeArg(name, type, list(shape)) for name, type, shape in self._declared("outputs")]

    def get_modelmeta(self) -> ModelMetadata:
        """The file's metadata."""
        return ModelMetadata(**self._declared("description"), custom_metadata_map=dict(self._declared("metadata")))

    def get_session_options(self) -> SessionOptions:
        """The options that the session was made with."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """armrt runs on the CPU alone."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(self, providers: Sequence[Any] | None = None, provider_options: Any = None) -> None:
        """Warns of each provider that is not the CPU, as onnxruntime does of one that it lacks."""
        for provider in [providers] if isinstance(providers, str) else providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != CPU_PROVIDER:
                warn(f"armrt has no {name}, and runs on the {CPU_PROVIDER}")

    def disable_fallback(self) -> None:
        """Accepted and ignored: there is no other provider to fall back from."""

    def enable_fallback(self) -> None:
        """Accepted and ignored."""

    def end_profiling(self) -> str:
        """No file is written, so its name is empty. `Model.profile` times the operators."""
        return ""

    def _takes_input(self, name: str) -> bool:
        return name in self._input_names or name in self._model._default_bits

    def _taking(self, input_feed: Mapping[str, Any]) -> InferenceSession:
        """A session whose inputs include the defaults that the feed replaces."""
        if not all(map(self._takes_input, input_feed)):
            raise translated(self._wrong_inputs(input_feed))
        model = self._model._taking(input_feed)
        session = self._with_more_inputs.get(model)
        if session is None:
            session = copy.copy(self)
            session._serve(model)
            held = self._model._with_more_inputs.values()
            self._with_more_inputs = {**{x: y for x, y in self._with_more_inputs.items() if x in held}, model: session}
        return session

    def _wrong_inputs(self, input_feed: Mapping[str, Any]) -> ValueError:
        return ValueError(f"the inputs are {list(input_feed)}; expected {list(self._input_names)}")

    def _unrounded(self, position: int, argument: Any) -> np.ndarray:
        """An 8- or 16-bit input has no scale in ONNX, so quantising floats would only round and clip them."""
        array = np.asarray(argument)
        if array.dtype.kind != "f":
            return array
        if not ((array >= -(2**15)) & (array < 2**15) & (array == np.rint(array))).all():
            name, wanted = self._input_names[position], self._model.inputs[position].dtype.numpy
            raise TypeError(f"input {name!r} has {array.dtype} values that {wanted} cannot hold; expected {wanted}")
        return array.astype(np.int32)

    def _declared(self, part: str) -> Any:
        return self._model._planner.query(declarations)[part]


def _until_terminated(call: Callable[..., Any], arguments: Sequence[Any], options: RunOptions) -> Any:
    def check() -> None:
        if options.terminate:
            raise Fail("the run was stopped, since its RunOptions have the terminate flag set")

    check()
    token = _runner.stop_check.set(check)
    try:
        return call(*arguments)
    finally:
        _runner.stop_check.reset(token)


@functools.cache
def _background_threads(process: int) -> Any:
    """For each process, since a forked child has none of its parent's threads."""
    with late_import():
        from concurrent.futures import ThreadPoolExecutor
    return ThreadPoolExecutor(limits.ARENAS, "armrt")
