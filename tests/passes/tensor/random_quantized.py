"""Compares random chains of quantized layers with `reference`, bit for bit.

python -m tests.passes.tensor.random_quantized --count 100 --target cpu --target cpu:haswell --target opencl
"""

import argparse
import random

from lamina.dialects.tensor import dims, layers, quantized
from lamina.dialects.tensor.types import shape_of
from tests.passes.tensor.quantized_networks import I8, I16, U8, U16, has_same_bits

ELEMENTS = [U8, U8, U8, U8, I8, I16, I16, U16]
CHANNELS = [1, 2, 3, 5, 8, 10, 16, 24, 32, 48, 64]


def check(seed, targets):
    choose = random.Random(seed).choice

    def layer(q, x):
        kind, channels, element = (
            choose(["conv"] * 3 + ["depthwise"] * 2 + ["dense", "other"]),
            shape_of(x)[-1],
            choose(ELEMENTS),
        )
        if kind == "other":
            pools = [layers.Pool((2, 1), (1, 1), ((1, 1),) * 2, (3, 2), function) for function in ("max", "mean")]
            if isinstance(chosen := choose([*pools, quantized.Lookup(-30_000, 12)]), layers.Pool):
                return q.build.add(chosen, x)
            return q.build.add(chosen, q.rounded(I16, x), q.build.constant(q.random.integers(0, 256, 15), U8))
        groups = channels if kind == "depthwise" else choose([1, 1, 1, 2 - channels % 2])
        filters, side = channels if kind == "depthwise" else choose(CHANNELS) * groups, choose([1, 1, 3, 3, 3, 5])
        stride, gap, weights = choose([1, 1, 2]), choose([1, 1, 1, 2]), choose([I8] * 7 + [I16])
        padding = side // 2 * gap
        sums = (
            q.dense(x, filters) if kind == "dense" else q.conv(x, filters, side, stride, groups, padding, gap, weights)
        )
        return q.rounded(element, sums, *[x] * (shape_of(x) == shape_of(sums[0])), relu=choose([False, True]))

    def write(q, x):
        return layer(q, layer(q, layer(q, x)))

    given = (choose([1, 1, 3]), choose([9, 14, 16, 29]), choose([7, 14, 20, 33]), choose(CHANNELS))
    shape = choose([given, given, (dims.size("N"), *given[1:]), (*map(dims.size, "NHW"), given[-1])])
    return has_same_bits(write, shape, choose(ELEMENTS), targets, [given], seed, fixed_point=seed % 4 == 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--target", action="append")
    options = parser.parse_args()
    for seed in range(options.first, options.first + options.count):
        print(seed, end=" ", flush=True)
        check(seed, options.target or ["cpu"])
