"""Imports that wait for first use, and that a fork cannot cut in two.

A child that is forked while another thread imports a module inherits that module half made and locked for ever. So
every import that armrt makes after start-up stands inside `late_import`, and a fork waits for those in progress.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import time
from _thread import get_ident
from collections.abc import Iterator
from typing import Any

from armrt import _runner

_importing_threads: list[int] = []  # an entry for each import in progress
# Held across a fork, but not across an import, where it could deadlock with Python's own locks on modules.
_fork_lock = _runner.Lock()


@contextlib.contextmanager
def late_import() -> Iterator[None]:
    """Goes round an import statement in a function."""
    thread = get_ident()
    try:
        with _fork_lock:
            _importing_threads.append(thread)
        yield
    finally:
        if thread in _importing_threads:  # Ctrl-C may have come first
            _importing_threads.remove(thread)


def lazy_import(name: str) -> Any:
    """The module with this absolute name, where that is known only as the program runs."""
    with late_import():
        return importlib.import_module(name)


def _before_fork() -> None:
    _fork_lock.__enter__()
    while set(_importing_threads) - {get_ident()}:
        _fork_lock.__exit__()  # those imports may have others to make
        time.sleep(0.001)
        _fork_lock.__enter__()


os.register_at_fork(before=_before_fork, after_in_parent=_fork_lock.__exit__)
