"""Typed access to the fields of a protocol buffer, with a limit on the work that a file can ask for."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator
from typing import Any

from armrt.core import limits
from armrt.core.errors import ModelError
from armrt.frontends.protobuf import locate_fields, read_integers


class Wire:
    """A file's bytes, and a count of the fields that have been read from them."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.fields_left = limits.FIELDS

    def count(self, fields: int) -> None:
        self.fields_left -= fields
        if self.fields_left < 0:
            raise ModelError(f"the model is past the limit of {limits.FIELDS} fields")


class Message:
    """Where a field that should occur once occurs more often, the last one counts. Damage raises ValueError."""

    def __init__(self, wire: Wire, span: slice) -> None:
        self._wire = wire
        self._fields: dict[int, list[Any]] = {}
        fields = list(itertools.islice(locate_fields(wire.data, span.start, span.stop), wire.fields_left + 1))
        wire.count(len(fields))
        for number, value in fields:
            self._fields.setdefault(number, []).append(value)

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def occurrences(self, number: int) -> list[Any]:
        """Each is an integer, or the place of some bytes."""
        return self._fields.get(number, [])

    def spans(self, number: int) -> list[slice]:
        spans = self.occurrences(number)
        if int in map(type, spans):
            raise ValueError(f"field {number} holds a number; expected text or a message")
        return spans

    def messages(self, number: int) -> Iterator[Message]:
        return (Message(self._wire, span) for span in self.spans(number))

    def message(self, number: int) -> Message:
        """An empty one if the field is absent."""
        return Message(self._wire, self.spans(number)[-1] if number in self else slice(0, 0))

    def texts(self, number: int) -> list[str]:
        # Names that are not UTF-8 must stay distinct.
        return [self._wire.data[span].decode(errors="backslashreplace") for span in self.spans(number)]

    def text(self, number: int) -> str:
        return self.texts(number)[-1] if number in self else ""

    def integers(self, number: int) -> list[int]:
        integers: list[int] = []
        for value in self.occurrences(number):
            if isinstance(value, int):
                integers.append(value)
            else:
                self._wire.count(value.stop - value.start)
                integers += read_integers(self._wire.data[value])
        return integers

    def integer(self, number: int, default: int = 0) -> int:
        value = self._fields.get(number, [default])[-1]
        if not isinstance(value, int):
            raise ValueError(f"field {number} holds bytes; expected a number")
        return value

    def joined(self, number: int) -> bytes:
        """The bytes of all the field's occurrences."""
        return b"".join(self._wire.data[span] for span in self.spans(number))

    def floats(self, number: int) -> list[float]:
        packed = self.joined(number)
        if len(packed) % 4:
            raise ValueError(f"field {number} has {len(packed)} bytes; expected whole floats")
        self._wire.count(len(packed) // 4)
        return list(struct.unpack(f"<{len(packed) // 4}f", packed))
