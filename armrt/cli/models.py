"""Loads the model that a command is given."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from armrt.frontends.files import read_model_file
from armrt.runtime.model.model import Model, load
from armrt.runtime.ports import Port, position_of


def named_port(role: str, ports: Sequence[Port], key: str) -> int:
    """The position of an input or an output, by its name or by its number from 0."""
    is_number = key.isdecimal() and not any(key in port.names for port in ports)
    return position_of(role, ports, int(key) if is_number else key)


def read_model(options: argparse.Namespace) -> bytes:
    return read_model_file(options.model, options.memory_limit)


def load_model(source: Path | bytes, options: argparse.Namespace, precision: str | None = None) -> Model:
    """`precision` overrides the option."""
    threads = getattr(options, "threads", 1)
    return load(
        source, options.backend, threads, memory_limit=options.memory_limit, precision=precision or options.precision
    )
