"""Random convolutional networks, with the splits, joins, shortcuts and activations that real ones have."""

import math

import numpy as np

from armrt.testing.tflite_writer import GraphWriter, Spec, constant
from helpers.onnx_writer import Graph


class FloatNetwork:
    """An ONNX file, channels first, over one or two axes of any length. `widths` are the channel counts it may use."""

    def __init__(self, seed, rank, widths=(3, 8, 16, 24, 32), blocks=4):
        self.rng, self.rank, self.graph, self.widths = np.random.default_rng(seed), rank, Graph(), widths
        self.channels = self.pick(*widths)
        value = self.graph.input(("n", self.channels, *"hw"[:rank])), self.channels
        value = self.activated(self.convolved(value, self.pick(*widths), self.pick(1, 3)))
        for _ in range(blocks):
            value = self.pick(self.inverted, self.split_and_joined, self.resampled, self.shortcuts, self.joined)(value)
        self.data = self.graph.finish(value[0])

    def input(self, *lengths, images=1):
        return self.rng.standard_normal((images, self.channels, *lengths[: self.rank]), np.float32)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def numbers(self, *shape, deviation=1.0):
        return np.float32(deviation * self.rng.standard_normal(shape))

    def convolved(self, value, channels, size=1, stride=1, dilation=1, groups=1, **options):
        x, depth = value[0], value[1] // groups
        weights = self.numbers(channels, depth, *[size] * self.rank, deviation=(depth * size**self.rank) ** -0.5)
        options = options or {"pads": [size // 2 * dilation] * 2 * self.rank}
        window = {"strides": [stride] * self.rank, "dilations": [dilation] * self.rank, "group": groups}
        return self.graph.add("Conv", x, weights, self.numbers(channels), **window, **options), channels

    def activated(self, value):
        (x, channels), add = value, self.graph.add
        each = self.numbers(channels, *[1] * self.rank)
        functions = [
            lambda: x,
            lambda: add("Relu", x),
            lambda: add("Mul", x, add("Sigmoid", x)),
            lambda: add("LeakyRelu", x, alpha=0.1),
            lambda: add("PRelu", x, each),
            lambda: add("Sub", np.float32(0.5), add("Mul", add("HardSwish", x), each)),
        ]
        return self.pick(*functions)(), channels

    def added(self, *values):
        return self.graph.add("Add", *[x for x, _ in self.pick(values, values[::-1])]), values[0][1]

    def inverted(self, value):
        wide = self.activated(self.convolved(value, 2 * value[1]))
        wide = self.activated(self.convolved(wide, wide[1], self.pick(3, 3, 5), groups=wide[1]))
        return self.added(value, self.convolved(wide, value[1]))

    def split_and_joined(self, value):
        half = self.pick(*self.widths)
        x, _ = self.activated(self.convolved(value, 2 * half))
        parts = self.graph.add("Split", x, [half, half], outputs=2, axis=1)
        inner = self.activated(self.convolved((parts[1], half), half, 3))
        last, _ = self.added((parts[1], half), self.activated(self.convolved(inner, half, self.pick(1, 3))))
        joined = self.graph.add("Concat", *self.pick(parts, parts, parts[::-1]), last, axis=1)
        return self.activated(self.convolved((joined, 3 * half), self.pick(*self.widths)))

    def joined(self, value):
        other = self.activated(self.convolved(value, self.pick(*self.widths), self.pick(1, 3)))
        parts = self.pick([value, other], [other, value, other])
        joined = self.graph.add("Concat", *[x for x, _ in parts], axis=1), sum(count for _, count in parts)
        if self.pick(False, True):
            before, rest = self.pick(0, 8), [0] * self.rank
            padded = self.graph.add("Pad", joined[0], [0, before, *rest, 0, 8, *rest], np.float32(0.5))
            joined = padded, before + joined[1] + 8
        return self.convolved(self.activated(joined), self.pick(*self.widths), self.pick(1, 3))

    def resampled(self, value):
        options = self.pick({}, {"auto_pad": "SAME_UPPER"})
        groups = self.pick(1, value[1])
        x, channels = self.activated(self.convolved(value, value[1], self.pick(1, 3), 2, groups=groups, **options))
        weights = self.numbers(channels, channels, *[4] * self.rank, deviation=(4 * channels) ** -0.5)
        larger = self.graph.add("ConvTranspose", x, weights, strides=[2] * self.rank, pads=[1] * 2 * self.rank)
        return self.activated((larger, channels))

    def shortcuts(self, value):
        branches = [self.convolved(self.activated(value), value[1], 3, dilation=dilation) for dilation in (1, 3)]
        return self.activated(self.added(self.added(value, branches[0]), branches[1]))


def byte_network(seed, shape, dtype):
    """A .tflite file of int8 or uint8, with tables, sums and a concatenation between its layers."""
    rng, graph, offset = np.random.default_rng(seed), GraphWriter(), 128 * (dtype == "uint8")
    channels, scale = shape[3], 2**-5

    def values(count):
        return Spec((*shape[:3], count), dtype, scale, offset + 3)

    def layer(name, x, weight_shape, count, **options):
        weight_scale = 1 / (60 * math.sqrt(math.prod(weight_shape) // count))
        weights = constant((rng.integers(-127, 128, weight_shape) + offset).astype(dtype), weight_scale, offset)
        bias = constant(rng.integers(-99, 99, count).astype(np.int32), scale * weight_scale)
        return graph.add(name, [x, weights, bias], values(count), padding="same", stride_h=1, stride_w=1, **options)

    x = layer("CONV_2D", graph.input(values(channels)), (channels, 3, 3, channels), channels)
    y = graph.add("HARD_SWISH", [layer("CONV_2D", x, (32, 1, 1, channels), 32)], values(32))
    y = layer("DEPTHWISE_CONV_2D", y, (1, 3, 3, 32), 32, depth_multiplier=1)
    y = layer("CONV_2D", graph.add("LEAKY_RELU", [y], values(32), alpha=0.2), (channels, 1, 1, 32), channels)
    y = graph.add("ADD", [x, y], values(channels))
    joined = graph.add("CONCATENATION", [y, x], values(2 * channels), axis=3)
    return graph.finish(layer("CONV_2D", joined, (5, 3, 3, 2 * channels), 5))


def fuse_everything(monkeypatch, cache=2**14):
    """Programs that are built from now on treat the smallest tensor as too large for the cache."""
    monkeypatch.setattr("armrt.program.traversal._FEWEST_BYTES", 0)
    monkeypatch.setattr("armrt.program.fusion.followers._CACHED_BYTES", 0)
    monkeypatch.setattr("armrt.lowering.pixels._SHORTEST_PADDED_LINE", 0)
    for name, value in ("SMALLEST_WINDOWED", 0), ("HUGE_BYTES", 0), ("HUGE_COST", 1e9), ("HUGE_ROOM", cache):
        monkeypatch.setattr(f"armrt.program.fusion.bands._{name}", value)
    monkeypatch.setattr("armrt.program.fusion.bands._PRIVATE_CACHE", (cache, False))
    monkeypatch.setattr("armrt.program.fusion.bands._CACHES", {})
