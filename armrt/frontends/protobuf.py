"""The wire format of protocol buffers. Damage raises ValueError."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # in bytes, by wire type
_LONGEST_VARINT = 10


def locate_fields(data: bytes, start: int, stop: int) -> Iterator[tuple[int, int | slice]]:
    """Each field's number and value, in data[start:stop].

    A varint comes as a signed 64-bit integer, and anything else as the place of its bytes in `data`.
    """
    position = start
    while position < stop:
        tag, position = data[position], position + 1
        if tag >= 0x80:  # few tags have a second byte
            tag, position = _read_varint(data, position - 1, stop)
        number, wire_type = tag >> 3, tag & 7
        if wire_type == _VARINT:
            value, position = _read_varint(data, position, stop)
            yield number, value
            continue
        if wire_type == _LENGTH_DELIMITED:
            size, position = _read_varint(data, position, stop)
        elif wire_type in _FIXED_SIZES:
            size = _FIXED_SIZES[wire_type]
        else:
            raise ValueError(f"a field has the unknown wire type {wire_type}")
        if not 0 <= size <= stop - position:
            raise ValueError("a field is longer than its message")
        yield number, slice(position, position + size)
        position += size


def read_fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """As `locate_fields`, with the bytes themselves."""
    for number, value in locate_fields(message, 0, len(message)):
        yield number, value if isinstance(value, int) else message[value]


def read_integers(value: int | bytes) -> Iterator[int]:
    """The integers in one occurrence of a repeated field, packed or not."""
    if isinstance(value, int):
        yield value
        return
    position = 0
    while position < len(value):
        number, position = _read_varint(value, position, len(value))
        yield number


def read_integer_array(packed: bytes) -> np.ndarray:
    """As `read_integers`, for many at once."""
    stored = np.frombuffer(packed, np.uint8)
    ends = np.flatnonzero(stored < 0x80)
    lengths = np.diff(ends, prepend=-1)
    if lengths.sum() != len(stored) or lengths.max(initial=0) > _LONGEST_VARINT:
        raise ValueError("a number has no end")
    numbers = np.zeros(len(ends), np.int64)
    for back in range(lengths.max(initial=0)):  # the last byte holds the highest bits
        longer = lengths > back
        numbers[longer] = (numbers[longer] << 7) | (stored[ends[longer] - back] & 0x7F)
    return numbers


def field_header(number: int, size: int) -> bytes:
    """What stands before a field of `size` bytes."""
    header = bytearray()
    for value in (number << 3 | _LENGTH_DELIMITED, size):
        while value >= 0x80:
            header.append(value & 0x7F | 0x80)
            value >>= 7
        header.append(value)
    return bytes(header)


def _read_varint(data: bytes, position: int, stop: int) -> tuple[int, int]:
    """The number, and the position after it."""
    if position < stop and data[position] < 0x80:
        return data[position], position + 1
    number = 0
    for count, byte in enumerate(data[position : min(position + _LONGEST_VARINT, stop)]):
        number |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            signed = (number + 2**63) % 2**64 - 2**63
            return signed, position + count + 1
    raise ValueError("a number has no end")
