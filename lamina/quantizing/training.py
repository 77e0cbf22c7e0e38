"""Quantization-aware training: two Keras layers that round as Lamina's integers do, and where a model gets them.

Importing this module registers the layers, which `keras.saving.load_model` needs.
"""

import importlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.frontends.keras.layers.quantization import LEAST_SPAN, MOST_WEIGHT

keras: Any = importlib.import_module("keras")
ops, layers = keras.ops, keras.layers


def _kinds(*names: str) -> tuple[Any, ...]:
    return tuple(
        getattr(layers, name.format(rank)) for name in names for rank in (1, 2, 3) if hasattr(layers, name.format(rank))
    )


_DEPTHWISE = _kinds("DepthwiseConv{}D")
_PRODUCTS = (*_kinds("Dense", "Conv{}D"), *_DEPTHWISE)
_MOVES = _kinds(
    "MaxPooling{}D",
    "GlobalMaxPooling{}D",
    "ZeroPadding{}D",
    "Cropping{}D",
    "UpSampling{}D",
    "Flatten",
    "Reshape",
    "Permute",
)
_READERS = _kinds("AveragePooling{}D", "GlobalAveragePooling{}D", "Multiply", "Concatenate")
_SUMS = _kinds("Add", "Subtract")
_UNTABULATED = ("linear", "relu", "relu6", "softmax", "log_softmax")


def _rounded(x: Any) -> Any:
    """With the gradient of `x` itself."""
    return x + ops.stop_gradient(ops.round(x) - x)


@keras.saving.register_keras_serializable("Lamina")
class FakeQuantize(layers.Layer):
    """Rounds to `2 ** bits` levels from `low` to `high`, which are trained. Zero is always one of the levels."""

    def __init__(self, bits: int = 8, **options: Any) -> None:
        layers.Layer.__init__(self, **options)
        self.bits, self.is_observing = bits, False

    def build(self, input_shape: Any) -> None:
        self.low, self.high = (self.add_weight(shape=(), initializer="zeros", name=name) for name in ("low", "high"))

    def call(self, x: Any) -> Any:
        if self.is_observing:
            self.low.assign(ops.minimum(self.low, ops.min(x)))
            self.high.assign(ops.maximum(self.high, ops.max(x)))
            return x
        steps, low, high = 2**self.bits - 1, ops.minimum(self.low, 0), ops.maximum(self.high, 0)
        scale = ops.maximum(high - low, LEAST_SPAN) / steps
        zero = _rounded(-low / scale)
        q = _rounded(x / scale) + zero
        # At a tie `clip` would halve the gradient, and all that rounds to an end is a tie.
        return (ops.where(q < 0, 0.0, ops.where(q > steps, float(steps), q)) - zero) * scale

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**layers.Layer.get_config(self), "bits": self.bits}


@keras.saving.register_keras_serializable("Lamina")
class FakeQuantizeWeights(layers.Wrapper):
    """Calls a convolution or a dense layer with its kernel rounded to 8 bits, at a scale for each filter."""

    def call(self, x: Any) -> Any:
        inner = self.layer
        kernel = ops.convert_to_tensor(inner.kernel)
        axes = tuple(range(len(kernel.shape) - (2 if isinstance(inner, _DEPTHWISE) else 1)))
        scale = ops.stop_gradient(ops.maximum(ops.max(ops.abs(kernel), axes), LEAST_SPAN) / MOST_WEIGHT)
        others = [(each, ops.convert_to_tensor(each)) for each in inner.weights if each is not inner.kernel]
        with keras.StatelessScope([(inner.kernel, _rounded(kernel / scale) * scale), *others]):
            return inner.call(x)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self.layer.compute_output_shape(input_shape)


class _Rewiring:
    """Calls each layer of a model again, on rounded tensors wherever its integer form needs them."""

    def __init__(self, bits: int) -> None:
        self.bits, self.roundings = bits, list[Any]()
        self._rounded: dict[int, tuple[Any, Any]] = {}  # by the `id` of a tensor, which the pair keeps alive
        self._wrappers: dict[Any, Any] = {}
        self._activations: dict[Any, Any] = {}

    def model(self, model: Any) -> Any:
        if isinstance(model, keras.Sequential):  # which cannot be cloned with other calls
            model = keras.Model(
                *(each if each[1:] else each[0] for each in (model.inputs, model.outputs)), name=model.name
            )
        return keras.models.clone_model(model, clone_function=_same, call_function=self._call)

    def _round(self, x: Any, bits: int) -> Any:
        if id(x) not in self._rounded and "float" in x.dtype:
            self.roundings.append(rounding := FakeQuantize(bits))
            self._rounded[id(x)] = x, self._on_grid(rounding(x))
        return self._if_rounded(x)

    def _if_rounded(self, x: Any) -> Any:
        return self._rounded.get(id(x), (x, x))[1]

    def _on_grid(self, x: Any) -> Any:
        self._rounded[id(x)] = x, x
        return x

    def _call(self, layer: Any, *positional: Any, **named: Any) -> Any:
        x: Any = positional[0] if positional else None
        if isinstance(layer, keras.Model) and hasattr(layer, "inputs"):
            self._wrappers[layer] = self._wrappers.get(layer) or self.model(layer)
            return self._wrappers[layer](*positional, **named)
        if x is not None and type(layer) in _PRODUCTS:
            return self._product(layer, x)
        if x is not None and type(layer) in _MOVES:
            return self._on_grid(layer(self._round(x, self.bits)))
        if x is not None and type(layer) in _SUMS:  # one term can stay in the accumulator
            *early, _ = [term for term in x if id(term) not in self._rounded] or [None]
            for term in early:
                self._round(term, self.bits)
            return layer([*map(self._if_rounded, x)])
        if x is not None and type(layer) in _READERS:
            return layer(keras.tree.map_structure(self._round_fully, x))
        if x is not None and _is_tabulated(layer):
            return layer(self._round(x, 16))
        return layer(*positional, **named)

    def _round_fully(self, x: Any) -> Any:
        return self._round(x, self.bits)

    def _product(self, layer: Any, x: Any) -> Any:
        if layer not in self._wrappers:
            self._wrappers[layer] = FakeQuantizeWeights(layer, name=layer.name)
            if _is_tabulated(activation := layers.Activation(layer.activation)):
                self._activations[layer], layer.activation = activation, keras.activations.linear
        y = self._wrappers[layer](self._round(x, self.bits))
        return self._call(self._activations[layer], y) if layer in self._activations else y


def _same(layer: Any) -> Any:
    return layer


def _is_tabulated(layer: Any) -> bool:
    if type(layer) is layers.Activation:
        return getattr(layer.activation, "__name__", "") not in _UNTABULATED
    return type(layer) in (layers.LeakyReLU, layers.ELU)


def fake_quantized(model: Any, batches: Iterable[Any], bits: int) -> Any:
    if not isinstance(model, keras.Model) or not hasattr(model, "inputs"):
        cause = f"expected a built Sequential or functional Keras model, found {type(model).__name__}"
        raise Error(diagnostic(cause, help="start it with `keras.Input`"))
    copy = keras.models.clone_model(model)
    copy.set_weights(model.get_weights())
    result = (rewiring := _Rewiring(bits)).model(copy)
    _observe(
        result, rewiring.roundings, [batches] if getattr(batches, "ndim", 0) == len(model.inputs[0].shape) else batches
    )
    return result


def _observe(model: Any, roundings: list[Any], batches: Iterable[Any]) -> None:
    count = 0
    for rounding in roundings:
        rounding.is_observing = True
    for count, batch in enumerate(batches, 1):
        try:
            model(batch, training=False)
        except (ValueError, TypeError) as problem:
            raise Error(f"the model cannot take batch {count - 1} of the sample inputs: {problem}") from None
        if not np.isfinite([each.get_weights() for each in roundings]).all():
            raise Error(f"batch {count - 1} of the sample inputs holds NaN or an infinity, or makes the model give one")
    if not count:
        raise Error(diagnostic("there are no sample inputs", help="give some that are like those the model will get"))
    for rounding in roundings:
        rounding.is_observing = False
