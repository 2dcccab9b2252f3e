"""Hands an elementwise loop to the kernels that compute its input, which run it on each block as they finish it.

It is the very loop that would have run alone, so the results are the same in every type.
"""

from __future__ import annotations

from typing import Any

from armrt import _runner
from armrt.core.sizes import concrete
from armrt.program.fusion.listing import Call, Key, Listing
from armrt.program.instructions import Struct
from armrt.program.traversal import OUTPUT, Access

LONE_FOLLOWER = "elementwise.pixels"  # the kernel that does nothing but run its followers
_MOST_FOLLOWERS = 8
_CACHED_BYTES = 2**14  # such a tensor is still in the first cache, and one long loop over it beats many short ones


def attach_followers(listing: Listing) -> None:
    for index in sorted(listing.calls):
        follower = listing.calls[index]
        if follower.instruction.kernel != LONE_FOLLOWER:
            continue
        for key, access in follower.inputs():
            writers = listing.uses(key)[:-1]
            if access and access.is_whole and _may_follow(listing, index, key, access, writers):
                for writer in writers:
                    listing.replace(writer, _followed(listing.calls[writer], follower, key))
                listing.remove(index)
                break


def _may_follow(listing: Listing, index: int, key: Key, access: Access, writers: list[int]) -> bool:
    """Whether the call at `index` is the one reader of what these others write, and may run as early as they do."""
    follower = listing.calls[index]
    if key[0] != "temporary" or not writers or listing.uses(key)[-1] != index:
        return False
    if concrete(listing.temporary_bytes[key[1]]) <= _CACHED_BYTES:
        return False
    if not listing.run_straight(writers[0], index) or follower.traversal.output.width != access.width:
        return False
    if not all(_takes_follower(listing.calls.get(writer), key, follower) for writer in writers):
        return False

    def passed_over(buffer: Key) -> list[Call | None]:
        return [listing.calls.get(use) for use in listing.uses(buffer) if writers[0] <= use < index]

    others = [other for other, _ in follower.inputs() if other != key]
    are_ready = all(call and call.key() != other for other in others for call in passed_over(other))
    reads_one_view = all(x == access for other, x in follower.inputs() if other == key)
    return are_ready and reads_one_view and follower.key() not in others and not passed_over(follower.key())


def _takes_follower(call: Call | None, key: Key, follower: Call) -> bool:
    if call is None or call.key() != key or call.traversal.channels != follower.traversal.channels:
        return False
    has_room = len(call.instruction.operands) + 2 <= _runner.MAX_STAGE_OPERANDS
    is_alike = call.traversal.output.is_whole and call.traversal.output.width == follower.traversal.output.width
    return has_room and is_alike and len(call.traversal.followers) < _MOST_FOLLOWERS


def _followed(writer: Call, follower: Call, key: Key) -> Call:
    """The writer, with the follower's output in place of its own. Every tensor is entered at the writer's pixel."""
    operands, accesses = list(writer.instruction.operands), list(writer.traversal.accesses)
    written, first_pixel = writer.traversal.output, writer.operand(OUTPUT).offset // writer.traversal.output.pitch

    def take(position: int, place: int) -> None:
        operand, access = follower.operand(position), follower.traversal.accesses[position]
        if access:
            operand = operand._replace(offset=operand.offset + first_pixel * access.pitch)
            takes_pitch = written.takes_pitch if place == OUTPUT else True
            line_bytes = written.line_bytes // written.pitch * access.pitch
            access = access._replace(lines=written.lines, line_bytes=line_bytes, takes_pitch=takes_pitch)
        operands[place : place + 1], accesses[place : place + 1] = [operand], [access]

    take(OUTPUT, OUTPUT)
    (loop,) = follower.traversal.followers
    inputs = []
    for position, itemsize in loop.inputs:
        place = OUTPUT if follower.key(position) == key else len(operands)
        if place != OUTPUT:
            take(position, place)
        inputs.append((place, itemsize))
    before, after = writer.instruction, follower.instruction
    label, suffix = before.label, after.label.rpartition(" / ")[2]
    if not label.endswith(suffix):
        label = f"{label} + {suffix}"
    instruction = before._replace(operands=tuple(operands), label=label, cost=before.cost + after.cost)
    followers = (*writer.traversal.followers, loop._replace(inputs=tuple(inputs)))
    return Call(instruction, writer.traversal._replace(accesses=tuple(accesses), followers=followers))


def pack_followers(listing: Listing) -> None:
    """Writes each call's followers into its parameters, once its tensors have their final places."""
    for index, (instruction, traversal) in listing.calls.items():
        if traversal.followers:
            assert instruction.params
            params = {**instruction.params, "followers": _struct(Call(instruction, traversal))}
            listing.calls[index] = Call(instruction._replace(params=params), traversal)


def _struct(call: Call) -> Struct:
    accesses, followers, output = call.traversal.accesses, call.traversal.followers, call.traversal.output

    def source(position: int, itemsize: int) -> dict[str, Any]:
        access = accesses[position]
        return {"tensor": position, "pitch": access.pitch if access else 0, "item": itemsize}

    loops = [
        {"loop": x.loop, "params": x.params, "left": source(*x.inputs[0]), "right": source(*x.inputs[-1])}
        for x in followers
    ]
    touched = [output, *(accesses[position] for follower in followers for position, _ in follower.inputs)]
    has_gaps = any(access and access.pitch != access.width for access in touched)
    fields = {
        "channels": call.traversal.channels,
        "group": 1 if has_gaps else min(follower.group for follower in followers),
        "output": source(OUTPUT, output.width // call.traversal.channels),
        "loops": loops,
    }
    return Struct("elementwise", "followers", fields)
