"""Divides a network into groups of layers, each of which is one kernel and stores only its last result."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue, Use

from lamina.dialects.tensor import layers, quantized
from lamina.dialects.tensor.building import known_values
from lamina.dialects.tensor.ops import LayerOp, layer_of
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.passes.tensor.rewriting import users_of
from lamina.scalars import F32, Values

_ANCHORS = (layers.Window, layers.Matmul, quantized.QuantizedDense, layers.Reduce, layers.Softmax, layers.LayerNorm)
_POINTWISE = (layers.Map, layers.Convert, layers.BatchNorm, quantized.Scaling, quantized.Lookup)
_MOVES = (layers.Transpose, layers.Slice, layers.Extend, layers.Broadcast)
_FREE = (layers.Constant, layers.Weights, layers.View, layers.Pipeline)  # they need no kernel
_MOST_MEMBERS = 24
_MOST_PLACES = 4  # at which a member is computed for one element; they multiply along a chain of resizes or shifts

_Place = tuple[object, ...]
"""Where a tensor is read, as the layers on the way from the group's result that move the point."""


@dataclass(eq=False)
class Group:
    """An anchor, such as a convolution, has the layers that make its operand, and the pointwise ones after it."""

    last: LayerOp
    anchor: LayerOp | None = None
    members: list[LayerOp] = field(default_factory=list[LayerOp])
    aligned: set[LayerOp] = field(default_factory=set[LayerOp])  # pointwise, and read only at the point being computed
    places: dict[Operation, set[_Place]] = field(default_factory=dict[Operation, set[_Place]])

    def can_take(self, op: LayerOp, is_anchored: bool) -> bool:
        """For a layer that only members read, which may be an anchor or in its epilogue."""
        is_anchor = isinstance(op.layer, _ANCHORS)
        if len(self.members) >= _MOST_MEMBERS or len(self._places_of(op)) > _MOST_PLACES:
            return False
        if is_anchored:
            return self._is_aligned(op) and not (is_anchor and self.anchor)
        return all(user and _reads_once(user, op) for user in users_of(op.result))

    def take(self, op: LayerOp) -> None:
        """Layers come from the last to the first."""
        self.members.insert(0, op)
        self.places[op] = {()} if op is self.last else self._places_of(op)
        if isinstance(op.layer, _ANCHORS):
            self.anchor = op
        elif isinstance(op.layer, _POINTWISE) and (op is self.last or self._is_aligned(op)):
            self.aligned.add(op)

    def _is_aligned(self, op: LayerOp) -> bool:
        return set(users_of(op.result)) <= self.aligned and op.type.shape == self.last.type.shape

    def _places_of(self, op: LayerOp) -> set[_Place]:
        return {place for use in op.result.uses for place in _places_read(use, self.places[use.operation])}


def packed_weights(op: LayerOp | None) -> Values | None:
    """Those of a product whose weights can be laid out for its kernel."""
    if not op or not _has_fast_kernels(op):
        return None
    weights = known_values(op.operands[1])
    is_matrix = weights is not None and weights.size > 0 and (weights.ndim == 2 or isinstance(op.layer, layers.Window))
    return weights if is_matrix and 0 not in shape_of(op.operands[0]) else None


def _has_fast_kernels(op: LayerOp) -> bool:
    if not isinstance(op.layer, quantized.QuantizedConv | quantized.QuantizedDense):
        return type(op.layer) in (layers.Conv, layers.Matmul) and op.type.element is F32
    (lo, hi), (zero, bias) = type_of(op.operands[0]).element.limits, map(known_values, op.operands[2:])
    return op.type.rank > 1 and bias is not None and zero is not None and bool(((lo <= zero) & (zero <= hi)).all())


def convolution_in(group: Group) -> tuple[LayerOp, layers.Convolution, Values] | None:
    op, weights = group.anchor, packed_weights(group.anchor)
    return (op, op.layer, weights) if op and isinstance(op.layer, layers.Convolution) and weights is not None else None


def grouped(ops: Sequence[LayerOp], device_of: Callable[[LayerOp], object] = lambda _: None) -> list[Group]:
    """In an order in which they can run. Each is on one device."""
    # A layer that would be in an epilogue is free to go with its readers, if its operand has to be stored anyway.
    shared = {group.last for group in _groups(ops, _anchors(ops), device_of) if not group.last.result.has_one_use()}
    return _groups(ops, _anchors(ops, shared), device_of)


def _anchors(ops: Sequence[LayerOp], stored: Container[LayerOp] = ()) -> dict[LayerOp, LayerOp]:
    """For each anchor itself, and for each layer of its epilogue."""
    places = {op: place for place, op in enumerate(ops)}
    anchors = {op: op for op in ops if isinstance(op.layer, _ANCHORS)}
    for op in (op for op in ops if isinstance(op.layer, _POINTWISE)):
        private = (_private_source(operand, op) for operand in op.operands)
        if sources := [source for source in private if source and source in anchors and source not in stored]:
            # The widest is the one not to store.
            anchors[op] = anchors[max(sources, key=lambda s: (s.type.element.dtype.itemsize, places[anchors[s]]))]
    return anchors


def _groups(
    ops: Sequence[LayerOp], anchors: Mapping[LayerOp, LayerOp], device_of: Callable[[LayerOp], object]
) -> list[Group]:
    homes: dict[LayerOp | None, Group] = {}
    for op in (op for op in reversed(ops) if not isinstance(op.layer, _FREE)):
        group, *others = {homes.get(user) for user in users_of(op.result)} or {None}
        is_own = group is not None and anchors.get(group.last, anchors.get(op)) is anchors.get(op)
        joins = group and not others and (is_own or op not in anchors) and group.can_take(op, op in anchors)
        homes[op] = group if group and joins and device_of(group.last) == device_of(op) else Group(op)
        homes[op].take(op)
    return [homes[op] for op in ops if op in homes and homes[op].last is op]


def _places_read(use: Use, places: set[_Place]) -> set[_Place]:
    """Those of an operand, if its user is computed at these."""
    layer = layer_of(use.operation.results[0])
    if isinstance(layer, _POINTWISE):
        return places
    taps = layer.taps if isinstance(layer, layers.Resize) else 1
    return {(*place, use.operation, use.index, tap) for place in places for tap in range(taps)}


def _private_source(operand: SSAValue, op: LayerOp) -> LayerOp | None:
    """The layer that makes the operand, if only pointwise ones read that, and this one does not broadcast it."""
    is_private = all(user and isinstance(user.layer, _POINTWISE) for user in users_of(operand))
    source = operand.owner
    return source if isinstance(source, LayerOp) and is_private and shape_of(operand) == op.type.shape else None


def _reads_once(user: LayerOp, op: LayerOp) -> bool:
    """Whether computing the operand where it is read costs about as little as computing it once."""
    match user.layer:
        case quantized.Lookup():
            return op.result is not user.operands[1]
        case layers.Map() | layers.BatchNorm() | layers.Broadcast() | quantized.Scaling():
            return op.type.shape == user.type.shape or isinstance(op.layer, _MOVES)
        case layers.Resize(method):
            return isinstance(op.layer, layers.Resize) or (method == "nearest" and isinstance(op.layer, _MOVES))
        case layers.Convolution() | layers.Matmul() | quantized.QuantizedDense():
            return packed_weights(user) is not None
        case layers.Pool(strides, _, _, window):
            return isinstance(op.layer, layers.Extend) or (
                strides == window and isinstance(op.layer, quantized.Scaling)
            )
        case layers.Concatenate():
            return len(user.operands) <= 2
        case layers.Gather():
            return op.result is not user.operands[1]  # indices are checked first
        case _:
            return True
