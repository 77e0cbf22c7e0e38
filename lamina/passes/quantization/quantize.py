"""Decides where a calibrated network rounds its values, and to what."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from lamina.dialects.tensor import layers
from lamina.dialects.tensor.building import Builder
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import shape_of
from lamina.errors import Error, diagnostic
from lamina.passes.quantization import grids, marks, roles
from lamina.passes.quantization.grids import Grid
from lamina.passes.quantization.roles import Role, Roles
from lamina.passes.tensor.rewriting import erase_unused, layers_in, networks, users_of
from lamina.scalars import Values

_BITS = {"int8": 8, "int16": 16, "bf16": 32, "fp32": 32}


@dataclass(frozen=True)
class QuantizePass(ModulePass):
    """Rounds the weights of a calibrated network, and puts a `quantize` and a `dequantize` wherever it stores a tensor.

    The layers between are still in floats, until `tensor-to-integers`. A product's `lamina.precision` overrides
    `activations`. A tensor has as many bits as the most precise product that it leads to, and what leads to none stays
    in floats. The scales of a product's input channels go into its weights.
    """

    name = "tensor-quantize"
    activations: Literal["int8", "int16"] = "int8"
    """The type of the products' inputs."""
    per_channel: bool = True
    """Gives each filter's weights their own scale."""
    correct_bias: bool = True
    """Takes from each bias what rounding the weights adds to the mean."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for network in networks(op):
            _Placement(self, ops := layers_in(network)).run()
            for layer in ops:
                marks.clear(layer)
            erase_unused(network)


def tensors_to_calibrate(ops: Sequence[LayerOp], every_sum: bool = False) -> list[SSAValue]:
    """Those that may be rounded. The last operand of a sum is only if `every_sum`, since the sum joins its kernel."""
    found, order = Roles(ops), {op.result: place for place, op in enumerate(ops)}
    bits, wanted = _bits_needed(ops, found, "int8"), list[SSAValue]()
    for op, role in found.items():
        own = roles.variables(op)
        if role is Role.PRODUCT:
            wanted += own
        elif bits[op.result] and any(map(found.of, own)):
            latest = max(own, key=lambda tensor: order.get(tensor, -1))
            is_fused = role in (Role.LINEAR, Role.LIMIT) and not (every_sum and own[1:])
            wanted += (x for x in own if not (is_fused and x is latest and _is_open(x, found, role)))
            wanted += [op.result] * (role is Role.JOIN)
    return [*dict.fromkeys(found.sources.get(x, x) if _is_inner(x, found) else x for x in wanted)]


def _is_inner(tensor: SSAValue, found: Roles) -> bool:
    """Whether only later steps of its curve read it."""
    return all(user and found.get(user) is Role.CURVE for user in users_of(tensor))


def _is_open(tensor: SSAValue, found: Roles, reader: Role) -> bool:
    """Whether its reader can go on from the wide integers that give it."""
    closing = (Role.CURVE, Role.JOIN) if reader is Role.LIMIT else (Role.CURVE, Role.JOIN, Role.LIMIT)
    return tensor.has_one_use() and found.of(tensor) not in closing


def _bits_needed(ops: Sequence[LayerOp], found: Roles, default: marks.Precision) -> dict[SSAValue, int]:
    """By the most precise product that each tensor leads to through layers with an integer form; or 0."""
    bits = dict[SSAValue, int]()
    for op in reversed(ops):
        role, after = found.get(op), bits.setdefault(op.result, 0)
        needed = _BITS[marks.precision_of(op) or default] if role is Role.PRODUCT else after if role else 0
        for operand in op.operands:
            bits[operand] = max(bits.get(operand, 0), needed)
    return bits


class _Placement:
    def __init__(self, options: QuantizePass, ops: Sequence[LayerOp]) -> None:
        self.options, self.ops, self.roles = options, ops, Roles(ops)
        self.bits = _bits_needed(ops, self.roles, options.activations)
        self.ranges = {op.result: ranges for op in ops if (ranges := marks.ranges_of(op))}
        self.order = {op.result: place for place, op in enumerate(ops)}
        self.integral = set[SSAValue]()  # the tensors that integers can give
        self.grids = dict[SSAValue, Grid]()  # of those that are on one
        self.rounded = dict[tuple[SSAValue, int | Role], SSAValue]()
        self.mixed = set[SSAValue]()  # the tensors whose channels will change places, and so must share a scale
        for op in reversed(ops):
            if self._mixes_channels(op):
                self.mixed.update(op.operands)

    def _mixes_channels(self, op: LayerOp) -> bool:
        if (role := self.roles.get(op)) not in (Role.MOVE, Role.MEAN):
            return False
        is_filled = isinstance(op.layer, layers.Extend) and op.layer.border == "constant"  # with one zero point
        return is_filled or not roles.keeps_channels(op) or (role is Role.MOVE and op.result in self.mixed)

    def run(self) -> None:
        for op in self.ops:
            role, bits = self.roles.get(op), self.bits[op.result]
            if role is Role.PRODUCT:
                self.product(op)
            elif role and bits in (8, 16) and self.integral.intersection(op.operands):
                self.connect(op, role, bits)
            is_shared = not op.result.has_one_use() and not _is_inner(op.result, self.roles)
            is_stored = (is_shared or role is Role.JOIN) and op.result not in self.grids
            if is_stored and op.result in self.integral and op.result in self.ranges and bits in (8, 16):
                uses, rounded = [*op.result.uses], self.on_grid(op.result, bits)
                for use in uses:
                    use.operation.operands[use.index] = rounded

    def on_grid(self, x: SSAValue, bits: int) -> SSAValue:
        if x in self.grids and self.grids[x].bits == bits:
            return x
        if (x, bits) not in self.rounded:
            ranges = self.ranges[x].merged() if x in self.mixed else self.ranges[x]
            self.rounded[x, bits] = self._round(x, grids.grid_for(ranges, bits))
        return self.rounded[x, bits]

    def _round(self, x: SSAValue, grid: Grid) -> SSAValue:
        op = roles.layer_op(x)
        assert op.parent
        build = Builder(op.parent, op.next_op, op.label)
        rounded = grid.dequantize(build, grid.quantize(build, x))
        self.grids[rounded], self.ranges[rounded] = grid, self.ranges[x]
        self.integral.add(rounded)
        self.mixed.update([rounded] * (x in self.mixed))
        return rounded

    def connect(self, op: LayerOp, role: Role, bits: int) -> None:
        """Rounds the operands that the layer's integer form cannot take as they are."""
        if role is Role.JOIN and not self._can_join_channels(op):
            self.integral.add(op.result)  # its parts go straight to the grid of the whole
            return
        own = roles.variables(op)
        wide = [x for x in own if x in self.integral and x not in self.grids]
        latest = max(wide, key=self.order.__getitem__, default=None)
        if role is Role.CURVE:
            due = [x for x in own if x not in self.roles.sources]
        elif role in (Role.LINEAR, Role.LIMIT):
            due = [x for x in own if x not in self.grids and not (x is latest and _is_open(x, self.roles, role))]
        else:
            due = [x for x in own if x not in self.grids or role is Role.JOIN]
        if not all(x in self.ranges for x in due):
            return
        new = {x: self._for_table(x) if role is Role.CURVE else self.on_grid(x, bits) for x in due}
        op.operands = [new.get(x, x) for x in op.operands]
        self.integral.add(op.result)
        if role is Role.JOIN:
            self.grids[op.result] = _joined([(self.grids[x], cast(int, shape_of(x)[-1])) for x in op.operands])
        elif role is Role.MOVE:
            self.grids[op.result] = self.grids[op.operands[0]]

    def _can_join_channels(self, op: LayerOp) -> bool:
        assert isinstance(op.layer, layers.Concatenate)
        has_scales = op.result in self.ranges and self.ranges[op.result].high.size > 1
        return has_scales and op.layer.axis == op.type.rank - 1 and op.result not in self.mixed

    def _for_table(self, x: SSAValue) -> SSAValue:
        if x in self.grids and self.grids[x].scale.size == self.grids[x].zero.size == 1:
            return x
        if (x, Role.CURVE) not in self.rounded:
            self.rounded[x, Role.CURVE] = self._round(x, grids.table_grid(self.ranges[x]))
        return self.rounded[x, Role.CURVE]

    def product(self, op: LayerOp) -> None:
        if (bits := _BITS[marks.precision_of(op) or self.options.activations]) > 16:
            return
        x, weights = op.operands[0], roles.weights_of(op)
        assert weights is not None and op.parent
        if x not in self.ranges:
            raise Error(diagnostic(f"the input of `{op.label}` has no ranges", help="run `tensor-calibrate` first"))
        build, grid = Builder(op.parent, op, op.label), self.grids[rounded := self.on_grid(x, bits)]
        _, bias = roles.bias_after(op) or (None, np.zeros(()))
        scaled = weights * roles.by_weight(op, grid.scale).astype(np.float32)
        integers, scale = grids.rounded_weights(scaled, bias, self.options.per_channel)
        steps = grid._replace(scale=np.ones(())).dequantize(build, grid.quantize(build, rounded))
        op.operands = [steps, grids.dequantized(build, build.constant(integers), np.zeros(()), scale)]
        self.integral.add(op.result)
        if self.options.correct_bias:
            error = (scaled - integers * scale.astype(np.float32)).reshape(-1, *weights.shape[-2:]).sum(0)
            self._add_to_bias(op, (error * roles.by_weight(op, self.ranges[x].mean / grid.scale)).sum(0))

    def _add_to_bias(self, op: LayerOp, amounts: Values) -> None:
        assert op.parent
        if found := roles.bias_after(op):
            adder, bias = found
            adder.operands[1] = Builder(op.parent, adder, adder.label).constant(bias + amounts, op.type.element)


def _joined(parts: Sequence[tuple[Grid, int]]) -> Grid:
    """Of tensors with so many channels."""
    scales, zeros = zip(*(np.broadcast_arrays(g.scale, g.zero, np.empty(n))[:2] for g, n in parts), strict=True)
    return Grid(parts[0][0].element, np.concatenate(scales), np.concatenate(zeros))
