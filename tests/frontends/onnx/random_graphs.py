"""Compares Lamina with ONNX Runtime on small random graphs: `python random_graphs.py --count 100 --target cpu`.

A seed gives one model, whose sizes may be open, and a few inputs. `--keep FOLDER` saves the models that fail.
"""

import argparse
import math
import os
import random
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

os.environ.update(ORT_DISABLE_TELEMETRY="1", CI="true")  # or ONNX Runtime sends usage reports

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import lamina

DECIBELS = 80
CHANNELS = (1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 32, 33, 48, 64, 70)
MOST_ELEMENTS = 150_000


def oracle(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model if isinstance(model, Path) else model.SerializeToString(), options)
    return session.run(None, {each.name: values for each, values in zip(session.get_inputs(), inputs, strict=True)})


def decibels(got, expected):
    """The ratio of signal to noise. The signal counts as at least 0.01 an element, since sums may cancel."""
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        return -math.inf
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    noise = np.sum((got - expected) ** 2)
    return 10 * math.log10(max(np.sum(expected**2), 1e-4 * expected.size) / noise) if noise else math.inf


class Value(NamedTuple):
    """A tensor, with its shape for the smallest input. `is_open` says whether its height and width may grow."""

    name: str
    shape: tuple[int, ...]
    is_open: bool = False

    @property
    def channels(self):
        return self.shape[1]

    @property
    def image(self):
        return self.shape[2:]


class Graph:
    """Each method whose name is in `WEIGHTS` adds a layer or a block to an image, and gives an image."""

    def __init__(self, seed, only=()):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.weights, self.only = [], [], only
        self.opset = self.pick(11, 13, 17, 19, 20, 21)

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def op(self, kind, *inputs, shape=None, is_open=None, outputs=1, **attributes):
        names = [f"{kind.lower()}{len(self.nodes)}{'abc'[k] * (outputs > 1)}" for k in range(outputs)]
        self.nodes.append(helper.make_node(kind, [x.name if x else "" for x in inputs], names, **attributes))
        first = inputs[0]
        made = [
            Value(name, tuple(shape or first.shape), first.is_open if is_open is None else is_open) for name in names
        ]
        return made if outputs > 1 else made[0]

    def constant(self, values, dtype=np.float32):
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), f"w{len(self.weights)}"))
        return Value(self.weights[-1].name, np.shape(values))

    def integers(self, *values):
        return self.constant(values, np.int64)

    def normal(self, *shape, deviation=0.3, mean=0.0):
        return self.constant(self.numbers.normal(mean, deviation, shape))

    def with_axes(self, kind, x, axes, since, **more):
        """`axes` was an attribute before it became an input."""
        if self.opset < since:
            return self.op(kind, x, axes=axes, **more)
        return self.op(kind, x, self.integers(*axes), **more)

    def extent(self, x, axis):
        """As PyTorch exports `x.shape[axis]`."""
        return self.with_axes(
            "Unsqueeze", self.op("Gather", self.op("Shape", x), self.constant(axis, np.int64)), [0], 13
        )

    def reshaped(self, x, extents, shape):
        parts = [self.integers(each) if isinstance(each, int) else each for each in extents]
        return self.op("Reshape", x, self.op("Concat", *parts, axis=0), shape=shape)

    def window(self, x, sizes, dilations=(1,), is_pool=False):
        """Attributes that fit the image, and the extents that they leave."""
        while True:
            rank, is_square = len(x.image), self.chance(0.7)
            size, strides, gaps = (
                [self.pick(*choices)] * rank if is_square else [self.pick(*choices) for _ in range(rank)]
                for choices in (sizes, (1, 1, 1, 2, 2, 3), dilations)
            )
            reaches = [(k - 1) * gap + 1 for k, gap in zip(size, gaps, strict=True)]
            attributes = {"kernel_shape": size, "strides": strides, **({"dilations": gaps} if max(gaps) > 1 else {})}
            if max(gaps) == 1 and all(map(int.__le__, strides, size)) and self.chance(0.2):
                extents = [-(-n // stride) for n, stride in zip(x.image, strides, strict=True)]
                return {**attributes, "auto_pad": self.pick("SAME_UPPER", "SAME_LOWER")}, extents
            style = self.pick("none", "half", "half", "any")
            half = [k // 2 for k in (size if is_pool else reaches)] * 2
            pads = [{"none": 0, "half": k, "any": self.random.randint(0, k)}[style] for k in half]
            spare = [n + a + b - reach for n, a, b, reach in zip(x.image, pads, pads[rank:], reaches, strict=False)]
            if min(spare) >= 0 and all(map(int.__le__, gaps, x.image)):
                extents = [n // stride + 1 for n, stride in zip(spare, strides, strict=True)]
                if is_pool and self.chance(0.3):
                    attributes["ceil_mode"] = 1
                    axes = zip(spare, x.image, pads, strides, strict=False)
                    extents = [min(-(-n // s) + 1, -(-(old + before) // s)) for n, old, before, s in axes]
                return {**attributes, "pads": pads}, extents

    def convolved(self, x, filters, groups=1, attributes=None, extents=None, size=1):
        rank = len(x.image)
        attributes = attributes or {"kernel_shape": [size] * rank, "pads": [size // 2] * 2 * rank}
        kernel = (filters, x.channels // groups, *attributes["kernel_shape"])
        weights = [self.normal(*kernel, deviation=math.sqrt(1.5 / math.prod(kernel[1:])))]
        weights += [self.normal(filters)] * self.chance(0.7)
        shape = (x.shape[0], filters, *(extents or x.image))
        return self.op("Conv", x, *weights, shape=shape, group=groups, **attributes)

    def finished(self, x):
        x = self.batch_norm(x) if self.chance(0.3) else x
        return self.activation(x) if self.chance(0.7) else x

    def divisor(self, number):
        return self.pick(*(k for k in range(1, number + 1) if number % k == 0))

    def conv(self, x):
        groups = self.divisor(x.channels) if self.chance(0.25) else 1
        filters = groups * max(self.pick(*CHANNELS) // groups, 1)
        return self.finished(
            self.convolved(x, filters, groups, *self.window(x, (1, 1, 2, 3, 3, 3, 5, 7), (1, 1, 1, 2, 3)))
        )

    def depthwise(self, x):
        window = self.window(x, (1, 2, 3, 3, 3, 5, 7), (1, 1, 1, 2))
        return self.finished(self.convolved(x, x.channels * self.pick(1, 1, 1, 2), x.channels, *window))

    def residual(self, x):
        y = self.finished(self.convolved(x, self.pick(*CHANNELS), size=self.pick(1, 3, 3)))
        if self.chance():
            y = self.finished(self.convolved(y, y.channels, y.channels, size=self.pick(3, 5)))
        y = self.convolved(y, x.channels, size=self.pick(1, 3))
        return self.finished(self.op(self.pick("Add", "Add", "Sum", "Sub"), *self.random.sample([x, y], 2)))

    def transposed(self, x):
        rank, groups = len(x.image), self.divisor(x.channels) if self.chance(0.25) else 1
        share = max(self.pick(*CHANNELS[:9]) // groups, 1)
        size, strides, gaps = ([self.pick(*each) for _ in x.image] for each in ((1, 2, 3, 4), (1, 2, 2, 3), (1, 1, 2)))
        pads, more = (
            [self.random.randint(0, (k - 1) // 2) for k in size * 2],
            [self.random.randrange(s) for s in strides],
        )
        extents = [
            (x.image[a] - 1) * strides[a] + (size[a] - 1) * gaps[a] + 1 + more[a] - pads[a] - pads[rank + a]
            for a in range(rank)
        ]
        weights = [self.normal(x.channels, share, *size, deviation=math.sqrt(groups / x.channels))]
        weights += [self.normal(groups * share)] * self.chance()
        options = {"strides": strides, "dilations": gaps, "pads": pads, "output_padding": more, "group": groups}
        return self.finished(
            self.op("ConvTranspose", x, *weights, shape=(x.shape[0], groups * share, *extents), **options)
        )

    def pool(self, x):
        kind = self.pick("MaxPool", "AveragePool")
        attributes, extents = self.window(x, (1, 2, 2, 3, 3, 5), (1, 1, 1, 2) if kind == "MaxPool" else (1,), True)
        # Before opset 19 ONNX Runtime also counts what a last window has beyond the padding.
        if kind == "AveragePool" and (self.opset >= 19 or "ceil_mode" not in attributes):
            attributes["count_include_pad"] = self.pick(0, 1)
        return self.op(kind, x, shape=(*x.shape[:2], *extents), **attributes)

    def gate(self, x):
        shape, axes = (*x.shape[:2], *[1] * len(x.image)), [*range(2, len(x.shape))]
        kind = self.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool", "ReduceMean")
        y = self.with_axes(kind, x, axes, 18, shape=shape) if kind == "ReduceMean" else self.op(kind, x, shape=shape)
        y = self.convolved(self.activation(self.convolved(y, self.pick(*CHANNELS[:8]))), x.channels)
        return self.op("Mul", x, self.op(self.pick("Sigmoid", "HardSigmoid"), y))

    def spatial_gate(self, x):
        y = self.with_axes(self.pick("ReduceMax", "ReduceMean", "ReduceMin", "ReduceL2"), x, [1], 18)
        return self.op("Mul", x, self.op("Tanh", y))

    def activation(self, x):
        kinds = ["Relu"] * 6 + [
            "Clip",
            "Silu",
            "Sigmoid",
            "Tanh",
            "LeakyRelu",
            "PRelu",
            "Elu",
            "Selu",
            "Softplus",
            "Softsign",
            "HardSigmoid",
            "Erf",
        ]
        kinds += [
            kind for kind, since in (("Celu", 12), ("HardSwish", 14), ("Mish", 18), ("Gelu", 20)) if self.opset >= since
        ]
        match kind := self.pick(*kinds):
            case "Clip":
                return self.op(
                    kind, x, self.constant(self.pick(0, -1)), self.pick(self.constant(self.pick(1, 6)), None)
                )
            case "Silu":
                return self.op("Mul", x, self.op("Sigmoid", x))
            case "PRelu":
                return self.op(kind, x, self.normal(x.channels, *[1] * len(x.image)))
            case "LeakyRelu" | "Elu" | "Celu":
                return self.op(kind, x, alpha=self.pick(0.1, 1.0, 1.5))
            case "Gelu":
                return self.op(kind, x, approximate=self.pick("none", "tanh"))
        return self.op(kind, x)

    def arithmetic(self, x):
        fixed = 2 if x.is_open else len(x.shape)
        shape = [n if 0 < axis < fixed and self.chance(0.6) else 1 for axis, n in enumerate(x.shape)]
        other = self.normal(*shape[self.pick(0, 1) :], mean=self.pick(-1, 1), deviation=0.1)
        match kind := self.pick("Add", "Sub", "Mul", "Div", "Min", "Max", "Where", "Root"):
            case "Where":  # it is continuous, so that rounding cannot tip it
                return self.op("Where", self.op(self.pick("Less", "Greater"), x, other), x, other)
            case "Root":
                return self.op("Sqrt", self.op("Add", self.op("Pow", x, self.constant(2)), self.constant(0.5)))
        operands = (other, x) if kind != "Div" and self.chance(0.3) else (x, other)
        return self.op(kind, *operands, shape=x.shape, is_open=x.is_open)

    def batch_norm(self, x):
        c = x.channels
        statistics = (
            self.normal(c, mean=1),
            self.normal(c),
            self.normal(c),
            self.constant(self.numbers.uniform(0.5, 2, c)),
        )
        return self.op("BatchNormalization", x, *statistics, epsilon=self.pick(1e-5, 1e-3))

    def normalization(self, x):
        kinds = ["InstanceNormalization", "Softmax", "LogSoftmax"] + ["LRN"] * (len(x.image) == 2)
        match kind := self.pick(*kinds, *["GroupNormalization"] * (self.opset >= 21)):
            case "LRN":
                return self.op(kind, x, size=self.pick(1, 3, 5), alpha=0.3)
            case "Softmax" | "LogSoftmax":
                return self.op(kind, x, axis=self.pick(1, 1, 2, -1))
        groups = {"num_groups": self.divisor(x.channels)} if kind == "GroupNormalization" else {}
        return self.op(kind, x, self.normal(x.channels, mean=1), self.normal(x.channels), epsilon=0.01, **groups)

    def layer_norm(self, x):
        if self.opset >= 17:
            width = x.shape[-1]
            return self.op("LayerNormalization", x, self.normal(width, mean=1), self.normal(width), epsilon=0.01)
        centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
        variance = self.op("ReduceMean", self.op("Pow", centred, self.constant(2)), axes=[-1])
        return self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, self.constant(0.01))))

    def linear(self, x, width):
        weights = self.normal(x.shape[-1], width, deviation=x.shape[-1] ** -0.5)
        return self.op("Add", self.op("MatMul", x, weights, shape=(*x.shape[:-1], width)), self.normal(width))

    def transpose(self, x, order):
        return self.op("Transpose", x, shape=[x.shape[axis] for axis in order], perm=order)

    def channels_last(self, x):
        rank = len(x.shape)
        y = self.layer_norm(self.transpose(x, [0, *range(2, rank), 1]))
        y = self.linear(self.op("Tanh", self.linear(y, self.pick(*CHANNELS))), x.channels)
        return self.op("Add", x, self.transpose(y, [0, rank - 1, *range(1, rank - 1)]))

    def attention(self, x):
        n, c, count = x.shape[0], x.channels, math.prod(x.image)
        if count > 150:
            return self.pool(x)
        heads, width = self.pick(1, 2, 3), self.pick(3, 8, 16)
        tokens = self.transpose(self.reshaped(x, [0, 0, -1], (n, c, count)), [0, 2, 1])
        q, k, v = (
            self.transpose(
                self.reshaped(self.linear(tokens, heads * width), [0, -1, heads, width], (n, count, heads, width)),
                order,
            )
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = self.op("Softmax", self.op("Mul", self.op("MatMul", q, k), self.constant(width**-0.5)), axis=3)
        mixed = self.reshaped(
            self.transpose(self.op("MatMul", scores, v), [0, 2, 1, 3]), [0, 0, -1], (n, count, heads * width)
        )
        return self.op(
            "Add", x, self.op("Reshape", self.transpose(self.linear(mixed, c), [0, 2, 1]), self.op("Shape", x))
        )

    def branches(self, x):
        parts = [x] * self.chance() + [
            self.finished(self.convolved(x, self.pick(*CHANNELS[:11]), size=self.pick(1, 3)))
            for _ in range(self.pick(1, 2, 3))
        ]
        return self.op("Concat", *parts, shape=(x.shape[0], sum(part.channels for part in parts), *x.image), axis=1)

    def shuffle(self, x):
        (n, c), groups = x.shape[:2], self.divisor(x.channels)
        extents = [self.extent(x, axis) for axis in range(2, len(x.shape))]
        y = self.reshaped(x, [self.extent(x, 0), groups, c // groups, *extents], (n, groups, c // groups, *x.image))
        return self.reshaped(self.transpose(y, [0, 2, 1, *range(3, len(y.shape))]), [0, -1, *extents], x.shape)

    def split(self, x):
        if x.channels == 1:
            return self.branches(x)
        counts = [cut := self.random.randrange(1, x.channels), x.channels - cut]
        given = ([self.integers(*counts)], {}) if self.opset >= 13 else ([], {"split": counts})
        halves = self.op("Split", x, *given[0], outputs=2, axis=1, **given[1])
        a, b = (half._replace(shape=(x.shape[0], count, *x.image)) for half, count in zip(halves, counts, strict=True))
        return self.op("Concat", self.finished(self.convolved(b, b.channels, size=3)), a, shape=x.shape, axis=1)

    def slice(self, x):
        axis = self.random.randrange(1, len(x.shape))
        start, end, step = self.pick(
            (0, 2**63 - 1, 2), (1, 2**63 - 1, 1), (0, -1, 1), (1, 99, 3), (-1, -(2**63), -1), (-3, 2**31 - 1, 1)
        )
        shape = [*x.shape]
        shape[axis] = len(range(x.shape[axis])[start:end:step])
        return self.op("Slice", x, *map(self.integers, (start, end, axis, step)), shape=shape) if shape[axis] else x

    def gather(self, x):
        indices = [self.random.randrange(-x.channels, x.channels) for _ in range(self.pick(1, 3, 8))]
        return self.op("Gather", x, self.integers(*indices), shape=(x.shape[0], len(indices), *x.image), axis=1)

    def pad(self, x):
        mode = self.pick("constant", "constant", "reflect", "edge", *["wrap"] * (self.opset >= 19))
        before, after = ([0, 0, *(self.random.randint(0, min(n - 1, 3)) for n in x.image)] for _ in range(2))
        value = [self.constant(self.pick(0, 0, 1.5))] * (mode == "constant")
        shape = [*map(sum, zip(x.shape, before, after, strict=True))]
        y = self.op("Pad", x, self.integers(*before, *after), *value, shape=shape, mode=mode)
        return self.pick(self.conv, self.pool, self.depthwise, self.activation)(y)

    def resized(self, x, image, scales=None, sizes=None):
        mode = self.pick("nearest", "nearest", *["linear", "linear", "cubic"] * (len(image) == 2))
        # ONNX Runtime finds places in `f32`, which tips ties between two elements unless the scale is a power of 2.
        mode = "linear" if sizes else mode
        empty = self.constant([]) if self.opset < 13 else None
        return self.op(
            "Resize",
            x,
            empty,
            *([self.constant(scales)] if scales else [empty, sizes]),
            shape=(*x.shape[:2], *image),
            mode=mode,
            nearest_mode=self.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
            coordinate_transformation_mode=self.pick(
                "half_pixel", "pytorch_half_pixel", "asymmetric", *["align_corners"] * (mode != "nearest")
            ),
        )

    def resize(self, x):
        scales = [self.pick(2, 2, 4, *[0.5] * (n > 3)) for n in x.image]
        return self.resized(x, [int(n * scale) for n, scale in zip(x.image, scales, strict=True)], [1, 1, *scales])

    def down_and_up(self, x):
        if len(x.image) != 2:
            return self.resize(x)
        y = self.conv(x)
        sizes = self.op("Concat", self.extent(y, 0), self.extent(y, 1), self.extent(x, 2), self.extent(x, 3), axis=0)
        y = self.resized(y, x.image, sizes=sizes)
        return self.op("Concat", x, y, shape=(x.shape[0], x.channels + y.channels, *x.image), axis=1)

    def blocks(self, x):
        if len(x.image) != 2:
            return self.tile(x)
        n, c, h, w = x.shape
        if not x.is_open and h % 2 == w % 2 == 0:
            return self.op("SpaceToDepth", x, shape=(n, 4 * c, h // 2, w // 2), blocksize=2)
        c = self.pick(1, 3, 8)
        return self.op(
            "DepthToSpace",
            self.convolved(x, 4 * c),
            shape=(n, c, 2 * h, 2 * w),
            blocksize=2,
            mode=self.pick("DCR", "CRD"),
        )

    def tile(self, x):
        if self.chance():
            pooled = self.op("GlobalAveragePool", x)
            spread = self.op("Expand", pooled, self.op("Shape", x))
            return self.op("Concat", x, spread, shape=(x.shape[0], 2 * x.channels, *x.image), axis=1)
        repeats = [1, *(self.pick(1, 1, 2) for _ in x.shape[1:])]
        return self.op("Tile", x, self.integers(*repeats), shape=[*map(int.__mul__, x.shape, repeats)])

    def swap(self, x):
        return self.transpose(x, [0, 1, *range(2, len(x.shape))[::-1]])

    def classifier(self, x):
        if x.is_open or math.prod(x.shape[1:]) > 3000 or self.chance():
            x = self.op("GlobalAveragePool", x, shape=(*x.shape[:2], *[1] * len(x.image)))
        shape = (x.shape[0], math.prod(x.shape[1:]))
        x = self.op("Flatten", x, shape=shape) if self.chance() else self.reshaped(x, [self.extent(x, 0), -1], shape)
        for _ in range(self.pick(1, 2)):
            width, is_flipped = self.pick(1, 10, 33, 100), self.pick(0, 1)
            weights = self.normal(*(x.channels, width)[:: 1 - 2 * is_flipped], deviation=x.channels**-0.5)
            options = {"transB": is_flipped, "alpha": self.pick(1.0, 1.0, 0.5), "beta": self.pick(1.0, 1.0, 2.0)}
            x = self.finished(self.op("Gemm", x, weights, self.normal(width), shape=(shape[0], width), **options))
        return self.op("Softmax", x) if self.chance(0.3) else x

    def step(self, x):
        names = self.only or [*WEIGHTS]
        for name in self.random.choices(names, [WEIGHTS[name] for name in names], k=8):
            count = len(self.nodes)
            if math.prod((y := getattr(self, name)(x)).shape) <= MOST_ELEMENTS:
                return y
            del self.nodes[count:]
        return x


WEIGHTS = {
    "conv": 12,
    "depthwise": 5,
    "residual": 6,
    "pool": 5,
    "branches": 3,
    **dict.fromkeys(
        ["transposed", "gate", "activation", "arithmetic", "batch_norm", "normalization", "pad", "resize"], 2
    ),
    **dict.fromkeys(["spatial_gate", "channels_last", "attention", "shuffle", "split", "slice", "gather"], 1),
    **dict.fromkeys(["down_and_up", "blocks", "tile", "swap"], 1),
}


def generate(seed, only=(), most_steps=6):
    """A model, and a few lists of inputs for it."""
    graph = Graph(seed, only)
    rank, has_batch, is_open = graph.pick(*[2] * 12, 1, 3), graph.chance(0.4), graph.chance(0.35)
    image = [graph.random.randint(1, {1: 70, 2: graph.pick(8, 20, 36), 3: 7}[rank]) for _ in range(rank)]
    shape = (graph.pick(1, 1, 2, 3), graph.pick(3, 3, *CHANNELS), *image)
    declared = ["N" if has_batch else shape[0], shape[1], *("DHW"[-rank:] if is_open else image)]
    inputs = [Value(name, shape, is_open) for name in ["x", "y"][: graph.pick(1, 1, 1, 2)]]
    values = [graph.op(graph.pick("Add", "Mul", "Max"), *inputs) if inputs[1:] else inputs[0]]
    for _ in range(graph.random.randint(1, most_steps)):
        values.append(graph.step(values[-1]))
    outputs = [graph.classifier(values[-1]) if graph.chance(0.3) else values[-1]]
    outputs += [
        graph.step(graph.pick(*values)) if graph.chance() else graph.pick(*values)
        for _ in range(graph.pick(0, 0, 1, 2))
    ]
    used = {name for node in graph.nodes for name in node.input}
    body = helper.make_graph(
        graph.nodes,
        f"random{seed}",
        [helper.make_tensor_value_info(x.name, TensorProto.FLOAT, declared) for x in inputs],
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in dict.fromkeys(y.name for y in outputs)
        ],
        [weights for weights in graph.weights if weights.name in used],
    )
    grown = [
        n + graph.random.randint(0, 9 if axis else 3) * isinstance(declared[axis], str) for axis, n in enumerate(shape)
    ]
    trials = [
        [graph.numbers.normal(size=size).astype(np.float32) for _ in inputs]
        for size in dict.fromkeys([shape, (*grown,)])
    ]
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", graph.opset)], ir_version=10), trials


def check(model, trials, path, **options):
    onnx.save(model, path)
    program = lamina.load(path, **options)
    for inputs in trials:
        results = program(*inputs)
        results = results if isinstance(results, tuple) else [results]
        for output, got, expected in zip(model.graph.output, results, oracle(model, inputs), strict=True):
            found = decibels(got, expected)
            assert found >= DECIBELS, (
                f"`{output.name}` {got.shape} is {found:.0f} dB from {expected.shape}, for {inputs[0].shape}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--strict-fp", action="store_true")
    parser.add_argument("--only", nargs="+", choices=WEIGHTS, default=(), help="the kinds of step to draw from")
    parser.add_argument("--steps", type=int, default=6, help="the most steps in a graph")
    parser.add_argument("--keep", type=Path, help="a folder for the models that fail")
    parser.add_argument("--verbose", action="store_true", help="print the graph and the traceback of each failure")
    options, failures = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LAMINA_CACHE_DIR"] = folder
        for seed in range(options.first, options.first + options.count):
            model, trials = generate(seed, options.only, options.steps)
            try:
                check(model, trials, Path(folder, "model.onnx"), target=options.target, strict_fp=options.strict_fp)
            except Exception as problem:
                failures += 1
                print(f"seed {seed}: {type(problem).__name__}: {str(problem)[:300]}", flush=True)
                if options.verbose:
                    print(helper.printable_graph(model.graph), traceback.format_exc(), sep="\n")
                if options.keep:
                    options.keep.mkdir(parents=True, exist_ok=True)
                    onnx.save(model, options.keep / f"random{seed}.onnx")
    print(f"{options.count - failures} of {options.count} graphs match on {options.target}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
