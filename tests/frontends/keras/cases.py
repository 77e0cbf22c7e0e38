"""Layer specs that between them use every layer and operation. Their lines are Python too, so Keras can run them."""

IMAGE, LINE, VOLUME = "x: f32[N, H, W, 4]", "x: f32[N, H, 4]", "x: f32[N, 5, 6, 7, 2]"
FIXED, FIRST = "x: f32[N, 7, 10, 4]", "x: f32[N, 4, 7, 10]"
CF = 'data_format="channels_first"'


def results(parameters, *expressions):
    lines = [f"  y{k} = {expression}\n" for k, expression in enumerate(expressions)]
    return f"network net({parameters}) {{\n{''.join(lines)}  return {', '.join(f'y{k}' for k in range(len(lines)))}\n}}"


def each(parameters, *layers, on="x"):
    """An output for each layer."""
    return results(parameters, *(f"{layer}({on})" for layer in layers))


def activations(names):
    return each("x: f32[N, 5, 6]", *(f'Activation("{name}")' for name in names.split()))


def applied(prefix, names, to):
    return [f"{prefix}.{name}({to})" for name in names.split()]


COMMON = {
    "sequential": """network digits(image: f32[N, 12, 12, 1]) {
  Conv2D(4, 3, padding="same", activation="relu")
  MaxPooling2D()
  Flatten()
  Dropout(0.5)
  Dense(10, activation="softmax")
}""",
    "convolutions": each(
        IMAGE,
        'Conv2D(3, (2, 3), (2, 3), "same")',
        "Conv2D(6, 3, dilation_rate=(2, 3), groups=2, use_bias=False)",
        'Convolution2D(2, 4, padding="SAME", dilation_rate=2, activation=LeakyReLU(0.1))',
        'DepthwiseConv2D(3, 2, "same", 2, activation="tanh")',
        'SeparableConv2D(5, (3, 2), depth_multiplier=2, padding="same", dilation_rate=2)',
    ),
    "transposed": each(
        IMAGE,
        *(f'Conv2DTranspose(3, ({k}, {k + 1}), (2, 3), "{mode}")' for k in (1, 3, 4) for mode in ("same", "valid")),
        *(f'Conv2DTranspose(3, (3, 4), (2, 3), "{mode}", (1, 2))' for mode in ("same", "valid")),
        'Conv2DTranspose(2, 3, padding="same", dilation_rate=2)',
    ),
    "one_axis": each(
        LINE,
        'Conv1D(3, 3, padding="causal", dilation_rate=2)',
        'Conv1D(3, 4, 2, "causal")',
        'Conv1DTranspose(3, 4, 2, "same")',
        "DepthwiseConv1D(3, depth_multiplier=2)",
        'SeparableConv1D(3, 3, 2, "same")',
        *("MaxPool1D()", 'AvgPool1D(3, 2, "same")', "GlobalMaxPooling1D()", "GlobalAveragePooling1D(keepdims=True)"),
        *("ZeroPadding1D((1, 2))", "Cropping1D()", "Cropping1D((0, 3))", "UpSampling1D(3)", "SpatialDropout1D(0.5)"),
        *("TimeDistributed(Dense(3))", "Dense(2, use_bias=False)"),
    ),
    "three_axes": each(
        VOLUME,
        *('Conv3D(3, (2, 3, 1), 2, "same")', "Conv3DTranspose(2, 2, 2)", "MaxPooling3D()", "AveragePooling3D(3, 1)"),
        *("GlobalAvgPool3D()", "GlobalMaxPool3D()", "ZeroPadding3D((1, 0, 2))", "Cropping3D()", "UpSampling3D()"),
        "TimeDistributed(Conv2D(2, 3))",
    ),
    "pools": each(
        IMAGE,
        *('MaxPooling2D(3, 2, "same")', "MaxPooling2D((2, 3))", 'AveragePooling2D((2, 3), (3, 1), "same")'),
        *("AveragePooling2D(2)", "GlobalAveragePooling2D()", "GlobalMaxPooling2D(keepdims=True)"),
    ),
    "normalization": each(
        FIXED,
        *("BatchNormalization()", "BatchNormalization(1, scale=False)", "BatchNormalization(center=False, epsilon=1)"),
        *("LayerNormalization()", "LayerNormalization((1, 3), center=False)", "LayerNormalization(2, scale=False)"),
        *("GroupNormalization(2)", "GroupNormalization(-1)", "GroupNormalization(5, 2)", "UnitNormalization((1, 2))"),
        *("Normalization()", "Normalization(None)", "Normalization((1, 3), invert=True)"),
        *("Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1.5])", "Normalization(None, 2, 9)"),
        *("Rescaling(1 / 127.5, -1)", "Rescaling([1, 2, 3, 4.5])"),
    ),
    "activations": activations(
        "elu exponential gelu hard_sigmoid linear mish relu selu sigmoid softmax softplus softsign swish tanh"
    ),
    "activation_layers": each(
        FIXED,
        *("ReLU()", "ReLU(6)", "ReLU(1.5, 0.1, 0.5)", "ReLU(negative_slope=0.2)", "ReLU(threshold=1)", "LeakyReLU()"),
        *("ReLU(2, 0.3)", "ELU(0.5)", "PReLU()", "PReLU(shared_axes=[1, 2])", "Softmax(1)", "Softmax((1, 2))"),
    ),
    "merges": results(
        "a: f32[N, 3, 4], b: f32[N, 3, 4], c: f32[N, 4]",
        *(f"{name}()([a, b, c])" for name in ("Add", "Multiply", "Average", "Maximum", "Minimum")),
        *("Subtract()([a, b])", "Concatenate()([a, b])", "Concatenate(1)([b, a, b])", "RepeatVector(3)(c)"),
        *("Dot(2)([a, b])", "Dot((2, 1), normalize=True)([a, c])", "Dot(-1)([c, c])", "Dot(1)([a, b])"),
    ),
    "reshaping": each(
        IMAGE,
        *("Flatten()", "Reshape((-1, 2))", "Permute((3, 1, 2))", "ZeroPadding2D()", "ZeroPadding2D(((1, 0), (2, 3)))"),
        *("Cropping2D((1, 2))", "Cropping2D(((0, 1), (2, 0)))", "CenterCrop(6, 5)", "Identity()", "GaussianNoise(1)"),
        *("UpSampling2D((2, 3))", 'UpSampling2D(interpolation="bilinear")', "RandomFlip()", "RandomRotation(0.1)"),
        *("Resizing(5, 13)", 'Resizing(7, 3, "nearest")', "Resizing(6, 12, crop_to_aspect_ratio=True)"),
    ),
    "operators": results("x: f32[N, 5], y: f32[N, 1]", "x * 2 + 1", "1 - x / (y * y + 1)", "-x ** 2", "3 / (x - 99)"),
    "nested": """network stem(x: f32[N, H, W, 3]) {
  Conv2D(3, 3, padding="same")
  BatchNormalization(name="frozen")
  Conv2D(3, 1)
  BatchNormalization()
}
network pair(a: f32[N, H, W, 3], b: f32[N, H, W, 3]) {
  shared = Conv2D(3, 1)
  return shared(BatchNormalization()(a)), stem(shared(b))
}
network net(x: f32[N, H, W, 3]) {
  late = Conv2D(3, 1, name="late")(x)
  a, b = pair([Conv2D(3, 1)(x), x])
  c, d = pair([b, a])
  return Add()([late, c]), d
}""",
}

KERAS_3 = COMMON | {
    "channels_first": each(
        FIRST,
        *(f'Conv2D(3, 3, 2, "same", {CF}, activation="softmax")', f"DepthwiseConv2D(2, {CF})", f"Flatten({CF})"),
        *(f"SeparableConv2D(3, 2, {CF})", f"Conv2DTranspose(3, 3, 2, {CF})", f"MaxPooling2D({CF})"),
        *(f"GlobalAveragePooling2D({CF})", f"GlobalMaxPooling2D({CF}, keepdims=True)", f"ZeroPadding2D((1, 2), {CF})"),
        *(f"Cropping2D(1, {CF})", f"UpSampling2D({CF})", f"Resizing(5, 6, {CF})", f"CenterCrop(3, 4, {CF})"),
    ),
    "more_activations": activations(
        "celu glu hard_shrink hard_silu hard_swish hard_tanh leaky_relu log_sigmoid log_softmax relu6 silu soft_shrink "
        "sparse_plus sparse_sigmoid sparsemax squareplus tanh_shrink"
    ),
    "more_normalization": each(FIXED, "RMSNormalization()", "LayerNormalization(rms_scaling=True)"),
    "resizing": each(
        FIXED,
        *(f'Resizing(4, 23, "{method}")' for method in ("bicubic", "lanczos3", "lanczos5")),
        *(f'Resizing(3, 4, "{method}", antialias=True)' for method in ("bilinear", "bicubic", "nearest", "lanczos3")),
        *('UpSampling2D(3, interpolation="bicubic")', "CenterCrop(9, 4)"),
        *(f"Resizing({size}, pad_to_aspect_ratio=True, fill_value=2)" for size in ("8, 5", "4, 11")),
    ),
    "bytes": each(
        "x: u8[N, H, W, 3]",
        *("Rescaling(1 / 255)", "Dense(2)", "ZeroPadding2D()", 'Resizing(5, 3, "nearest")', "UpSampling2D()"),
    ),
    "elementwise": results(
        "x: f32[N, 4, 6], y: f32[N, 1, 6]",
        *applied("ops", "abs negative sign floor ceil round exp sin cos tan tanh erf square reciprocal", "x"),
        *applied("ops", "relu relu6 gelu silu hard_silu sigmoid leaky_relu elu softmax log_softmax normalize", "x"),
        *applied("ops", "sqrt log rsqrt", "x * x + 1"),
        *applied("ops", "maximum minimum mod floor_divide arctan2 less greater_equal not_equal", "x, y"),
        *("ops.power(ops.abs(x), y)", "ops.clip(x, -1, 0.5)", "ops.where(ops.greater(x, 0), y, 2)"),
        *('ops.cast(x, "int32") * 2', 'ops.cast(x, "int32") * 0.5', "ops.logical_not(ops.less_equal(x, y))"),
    ),
    "structural": results(
        "x: f32[N, 4, 6], y: f32[N, 6, 1]",
        *applied("ops", "sum mean prod min max var std argmax argmin flip expand_dims", "x, axis=1"),
        *("ops.mean(x, axis=(1, 2), keepdims=True)", "ops.sum(x)", "ops.matmul(x, y)", "ops.concatenate([x, x], -1)"),
        *("ops.stack([x, x * 2], axis=-1)", "ops.split(x, 3, -1)[1]", "ops.split(x, [1, 4], 2)[2]", "ops.ravel(x)"),
        *(
            "ops.unstack(x, 4, axis=1)[3]",
            "ops.reshape(x, (-1, 8))",
            "ops.squeeze(y, -1)",
            "ops.transpose(x, (2, 0, 1))",
        ),
        *("ops.swapaxes(x, 1, -1)", "ops.moveaxis(x, 0, 2)", "ops.repeat(x, 3, 1)", "ops.tile(x, (1, 2, 3))"),
        *(f'ops.pad(x, [(0, 0), (1, 2), (3, 0)], "{mode}")' for mode in ("constant", "reflect", "symmetric")),
    ),
    "indexing": results(IMAGE, "x[:, 1:-2:3, ::-1]", "x[..., -1]", "x[:, None, 2, -3:, :99]", "x[:, 5:1:-2]"),
}

KERAS_2 = COMMON | {
    "tensorflow": results(
        "x: f32[N, 4, 6], y: f32[N, 6, 1]",
        *applied("tf.nn", "relu relu6 gelu silu leaky_relu elu softmax log_softmax sigmoid l2_normalize", "x"),
        *applied("tf", "reduce_sum reduce_mean reduce_max argmax expand_dims", "x, 1"),
        *("tf.concat([x, x * 2], -1)", "tf.stack([x, x], 1)", "tf.split(x, [1, -1, 2], 2)[1]", "tf.split(x, 2, 1)[0]"),
        *("tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1] * 2, -1])", "tf.transpose(x, [2, 0, 1])", "tf.squeeze(y, -1)"),
        *("tf.matmul(x, x, transpose_b=True)", "x @ y", "tf.clip_by_value(x, -1, 2)", "tf.where(x > 0, x, 2.0)"),
        *('tf.pad(x, [[0, 0], [1, 2], [0, 1]], "REFLECT")', "x[:, 1:3, ::-1]", "x[:, 0]", 'tf.cast(x, "int32")'),
        *("tf.maximum(x, 0.5)", "x * [1.0, 2, 3, 4, 5, 6]", "tf.image.resize(tf.expand_dims(x, -1), (7, 5))"),
        "ThresholdedReLU(0.5)(x)",
    ),
}
