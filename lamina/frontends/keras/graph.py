"""A model: calls of layers on the results of earlier calls."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, cast

from xdsl.ir import SSAValue

from lamina.dialects.tensor.building import Unfit, check_operations
from lamina.errors import Error
from lamina.frontends.composites import Names
from lamina.frontends.keras.building import Builder, Layer
from lamina.frontends.keras.trees import leaves, mapped
from lamina.wording import counted


@dataclass(eq=False, repr=False)
class Call:
    """Its arguments hold a `Tensor` for each result that it takes. `blame` makes the error for a fault in it."""

    layer: Layer
    blame: Callable[[str], Error]
    positional: Sequence[Any] = ()
    named: Mapping[str, Any] = field(default_factory=dict[str, Any])

    @cached_property
    def sources(self) -> list["Call"]:
        return [leaf.call for leaf in leaves([self.positional, self.named]) if isinstance(leaf, Tensor)]


class Tensor(NamedTuple):
    call: Call
    position: int = 0

    def __repr__(self) -> str:
        return f"<the result of {self.call.layer.name}>"


class Model(Layer):
    """`inputs` and `outputs` are in Keras's order. `layers` is the order of a file; without it, Keras's own."""

    inputs: Mapping[str, Call]
    outputs: Sequence[tuple[str, Tensor]]
    layers: Sequence[Layer] | None = None

    def parts(self) -> Mapping[str, Sequence[Layer]]:
        return {"layers": self._deepest_first() if self.layers is None else self.layers}

    @cached_property
    def calls(self) -> int:
        return max(sum(call.layer.calls for call in self._walk[0]) - len(self.inputs), 1)

    def run(self, net: Builder, inputs: Sequence[SSAValue], names: Names) -> dict[str, SSAValue]:
        """As a whole network, whose outputs get distinct names."""
        outputs: dict[str, SSAValue] = {}
        for (name, tensor), result in zip(self.outputs, self.call(net, inputs), strict=True):
            if not isinstance(result, SSAValue):
                raise tensor.call.blame(f"the output `{name}` is no tensor")
            outputs[names.fresh(name)] = result
        return outputs

    def call(self, net: Builder, *positional: Any, **named: Any) -> list[Any]:
        check_operations(self.calls)
        given = [*positional, *named.values()]
        match given:
            case [dict()] if given[0].keys() == self.inputs.keys():
                tensors = [given[0][name] for name in self.inputs]
            case _:
                tensors = [*leaves(given)]
        if len(tensors) != len(self.inputs):
            net.refuse(f"takes {counted(len(self.inputs), 'input')}, found {len(tensors)}")
        results: dict[Call, list[Any]] = {call: [x] for call, x in zip(self.inputs.values(), tensors, strict=True)}

        def value(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            if not 0 <= leaf.position < len(results[leaf.call]):
                raise leaf.call.blame(f"the layer `{leaf.call.layer.name}` has no result {leaf.position}")
            return results[leaf.call][leaf.position]

        for call in self._walk[0]:
            if call not in results:
                try:
                    result = net.call(call.layer, mapped(call.positional, value), mapped(call.named, value))
                except Unfit as problem:
                    raise call.blame(str(problem)) from None
                results[call] = cast(list[Any], result) if isinstance(result, list) else [result]
        return [value(tensor) for _, tensor in self.outputs]

    @cached_property
    def _walk(self) -> tuple[list[Call], list[Layer]]:
        """Depth first from the outputs: the calls as each is finished, and the layers as each is met."""
        finished, met, started = dict[Call, None](), dict[Layer, None](), set[Call]()
        pending = [(tensor.call, False) for _, tensor in reversed(self.outputs)]
        while pending:
            call, is_done = pending.pop()
            if is_done:
                finished[call] = None
            elif call not in started:
                started.add(call)
                met[call.layer] = None
                pending += [(call, True), *((source, False) for source in reversed(call.sources))]
            elif call not in finished:
                raise call.blame(f"the layer `{call.layer.name}` takes its own result")
        return [*finished], [*met]

    def _deepest_first(self) -> list[Layer]:
        """A shared layer is as deep as its deepest call, and makes its earlier calls at least as deep as its later."""
        calls, layers = self._walk
        depths = Counter[Call | Layer]()
        for call in reversed(calls):
            depths[call.layer] = depth = max(depths[call], depths[call.layer])
            for source in call.sources:
                depths[source] = max(depths[source], depth + 1)
        return sorted(layers, key=lambda layer: -depths[layer])
