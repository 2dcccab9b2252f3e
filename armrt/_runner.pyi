from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

COST_BETWEEN_SIGNAL_CHECKS: int  # in the unit of an instruction's cost
MAX_RANK: int
MAX_STAGE_OPERANDS: int  # of a kernel that runs in bands
MAX_THREADS: int
OPCODES: dict[str, int]
TAPE_OPERATIONS: dict[str, int]
NO_BASE: int
ARENA_BASE: int
FIRST_EXTERNAL_BASE: int
stop_check: ContextVar[Callable[[], None] | None]

def pack_instruction(fields: dict[str, int]) -> bytes: ...
def address(array: np.ndarray) -> int: ...
def cpu_features() -> list[str]: ...
def map_leaves(value: Any, convert: Callable[[Any], Any]) -> Any: ...

class Lock:
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

class Arena(Lock):
    block: np.ndarray
    nbytes: int
    def adopt(self, block: np.ndarray) -> None: ...

class Turn:
    writers: dict[int, Any]
    read: set[int]
    has_run: bool
    def __init__(self, writers: dict[int, Any], owner: object) -> None: ...
    def share(self) -> None: ...
    def write_own(self, index: int) -> bool: ...
    def read_own(self, index: int) -> bool: ...

class TurnsBase:
    current: Turn

class SessionBase:
    runner: Any
    turns: Any
    _can_repeat: bool
    def invoke(self, is_repeat: bool = False) -> None: ...

class InterpreterBase:
    _main: Any
    _views: dict[int, Any]
    def invoke(self) -> None: ...

class Watcher:
    whole: Runner
    unwatched_runs: int
    def execute(self) -> None: ...

class Tape:
    def __init__(
        self,
        steps: np.ndarray,
        inputs: np.ndarray,
        values: np.ndarray,
        patches: np.ndarray | None = None,
        sources: np.ndarray | None = None,
    ) -> None: ...
    def holds(self) -> bool: ...

class Port:
    array: np.ndarray | None
    lengths: np.ndarray
    shape: tuple[int, ...]
    def __init__(
        self, dtype: np.dtype, lengths: np.ndarray, array: np.ndarray | None = None, is_pinned: bool = False
    ) -> None: ...

class Trail:
    serial: int
    def __init__(self, ports: tuple[Port, ...], axes: tuple[tuple[tuple[int, int], ...], ...]) -> None: ...
    def restart(self, arguments: tuple[Any, ...]) -> bool: ...
    def follow(self, arguments: tuple[Any, ...], likely_move: tuple[int, int]) -> Any: ...

class WindowPort:
    def __init__(self, port: Port, axis: int | None = None, held: np.ndarray | None = None) -> None: ...

class Feeder:
    position: int
    def __init__(
        self,
        inputs: Iterable[WindowPort],
        outputs: Iterable[Port],
        states: Iterable[np.ndarray],
        answer: Callable[[int], object],
        length: int,
        hop: int,
    ) -> None: ...
    def held_steps(self, position: int) -> int: ...
    def call(self, arguments: tuple[Any, ...]) -> Any: ...

class Runner:
    def execute(self) -> None: ...
    def _load(
        self,
        instructions: np.ndarray,
        operands: np.ndarray,
        bases: list[int],
        handlers: list[Callable[[], object] | None],
        arena: Arena,
        scratch_stride: int,
        keep_alive: object,
    ) -> None: ...
    def _set_ports(self, inputs: Sequence[Port], outputs: Sequence[Port], tape: Tape | None = None) -> None: ...
    def _pin_input(self, index: int, values: np.ndarray) -> None: ...
    def _call(self, arguments: tuple[Any, ...]) -> Any: ...
    def _attach(self, arguments: tuple[Any, ...]) -> Any: ...
    def _is_busy(self) -> bool: ...
    def _retire(self) -> None: ...
    def _profile(self) -> list[float]: ...

class StreamCaller:
    _arena: Arena
    _runners: list[Runner]
    _feeder: Feeder | None
    _has_started: bool
    def __call__(self, /, *arrays: Any, **named: Any) -> Any: ...
    def _call_ready(self, arrays: tuple[Any, ...]) -> Any: ...

class Caller:
    _runners: tuple[Runner, ...]
    _most_at_once: int
    def __call__(self, /, *arrays: Any, **named: Any) -> Any: ...
    def _call_ready(self, arrays: tuple[Any, ...]) -> Any: ...
