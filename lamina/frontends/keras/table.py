"""The layers by their names in Keras, for model files and layer specs alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from lamina.frontends.keras.building import Layer
from lamina.frontends.keras.layers import core, merging, normalization, quantization, reshaping, windows
from lamina.frontends.keras.options import BadArgument, matched, shown

_FOR_EACH_RANK: dict[str, type[Layer]] = {
    "Conv{}D": windows.Conv,
    "Conv{}DTranspose": windows.ConvTranspose,
    "DepthwiseConv{}D": windows.DepthwiseConv,
    "SeparableConv{}D": windows.SeparableConv,
    "MaxPooling{}D": windows.Pooling,
    "AveragePooling{}D": windows.Pooling,
    "GlobalMaxPooling{}D": windows.GlobalPooling,
    "GlobalAveragePooling{}D": windows.GlobalPooling,
    "ZeroPadding{}D": reshaping.ZeroPadding,
    "Cropping{}D": reshaping.Cropping,
    "UpSampling{}D": reshaping.UpSampling,
    "SpatialDropout{}D": core.Identity,
}
_NAMED_AS_HERE: list[type[Layer]] = [
    *(core.Dense, core.Activation, core.ReLU, core.LeakyReLU, core.ThresholdedReLU, core.PReLU, core.ELU, core.Softmax),
    *(core.Rescaling, core.Identity, core.TimeDistributed, merging.Concatenate, merging.Dot),
    *(normalization.BatchNormalization, normalization.LayerNormalization, normalization.GroupNormalization),
    *(normalization.RMSNormalization, normalization.UnitNormalization, normalization.Normalization),
    *(reshaping.Flatten, reshaping.Reshape, reshaping.Permute, reshaping.RepeatVector),
    *(reshaping.Resizing, reshaping.CenterCrop, quantization.FakeQuantize, quantization.FakeQuantizeWeights),
]
_IN_TRAINING = ("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", "ActivityRegularization")
_RANDOM = (
    *("Brightness", "ColorDegeneration", "ColorJitter", "Contrast", "ElasticTransform", "Erasing", "Flip"),
    *("GaussianBlur", "Grayscale", "Hue", "Invert", "Perspective", "Posterization", "Rotation", "Saturation"),
    *("Sharpness", "Shear", "Translation", "Zoom"),
)

LAYERS: dict[str, type[Layer]] = {
    **{name.format(rank): layer for name, layer in _FOR_EACH_RANK.items() for rank in (1, 2, 3)},
    **{layer.__name__: layer for layer in _NAMED_AS_HERE},
    **dict.fromkeys(merging.FUNCTIONS, merging.Merge),
    **dict.fromkeys(_IN_TRAINING, core.Identity),
    **{f"Random{name}": core.Augmentation for name in _RANDOM},
}
_SHORTENED = {"Conv": "Convolution", "MaxPooling": "MaxPool", "AveragePooling": "AvgPool"}
ALIASES = {kind.replace(old, new): kind for kind in LAYERS for old, new in _SHORTENED.items() if old in kind}
_FORMER = ("BatchNormalizationV1", "BatchNormalizationV2", "SyncBatchNormalization")
ALIASES.update(dict.fromkeys(_FORMER, "BatchNormalization"))

_POLICIES = ("float16", "bfloat16", "float32", "float64", "mixed_float16", "mixed_bfloat16")
_FOR_TRAINING = ("_initializer", "_regularizer", "_constraint")
_WITHOUT_EFFECT = {
    *("input_shape", "batch_input_shape", "autocast", "seed", "lora_rank", "lora_alpha"),
    *("synchronized", "renorm_clipping", "renorm_momentum", "bounding_box_format"),
}


def created(kind: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Layer:
    """`named` includes the layer's name. It raises `BadArgument`."""
    layer = LAYERS[kind]
    if issubclass(layer, core.Identity):
        positional, named = (), {name: named[name] for name in ("name", "dtype") if name in named}
    options = matched(
        layer, kind, positional, named, lambda name: name.endswith(_FOR_TRAINING) or name in _WITHOUT_EFFECT
    )
    if (policy := options.get("dtype", "float32")) not in _POLICIES:
        position = len(positional) + [*named].index("dtype")
        raise BadArgument(f"`dtype` of `{kind}` must be a type of floats, found {shown(policy)}", position)
    return layer(kind=kind, **options)
