"""Trains the models of `test_training.py` into a folder. JAX's threads would make the tests' own forks unsafe."""

import importlib
import os
import re
import sys
from pathlib import Path

import numpy as np

import lamina

os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # compiling takes longer than training

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "benchmarks"))
digits = importlib.import_module("digits")
keras = digits.imported_keras()
layers = keras.layers


def with_outliers(model, images):
    """Silences a channel before each of the last two layers, and gives all their filters a huge weight from it."""
    first, second, dense = (model.get_layer(name) for name in ("conv1", "conv2", "scores"))
    for silenced, reader in ((first, second), (second, dense)):
        kernel, bias = silenced.get_weights()
        kernel[..., 0], bias[0] = 0, -1
        silenced.set_weights([kernel, bias])
        kernel, bias = reader.get_weights()
        kernel.reshape(-1, kernel.shape[-1])[0] = 150 * np.abs(kernel).max()
        reader.set_weights([kernel, bias])
    return model


def varied():
    """Most of the kinds of layer that get an integer form, a nested model among them."""
    inner = keras.Sequential([keras.Input((6, 6, 8)), layers.Conv2D(8, 1, activation="silu")])
    x = layers.Conv2D(8, 3, padding="same", use_bias=False)(image := keras.Input((12, 12, 3)))
    x = layers.MaxPooling2D()(layers.ReLU(6)(layers.BatchNormalization(gamma_initializer="normal")(x)))
    y = inner(layers.DepthwiseConv2D(3, padding="same", activation="relu")(x))
    y = layers.Add()([x, layers.Conv2D(8, 1, bias_initializer="normal")(y)])
    y = layers.Concatenate()([layers.Conv2D(4, 1)(y), layers.Activation("tanh")(layers.Conv2D(4, 1)(y))])
    return keras.Model(image, layers.Dense(5)(layers.GlobalAveragePooling2D()(y)))


def refusal(*arguments):
    try:
        lamina.fake_quantize(*arguments)
    except lamina.Error as problem:
        return str(problem).splitlines()[0]


def main(folder):
    (images, classes), (unseen, truth) = digits.digits()
    np.savez(folder / "digits.npz", seen=images[:500], unseen=unseen, classes=truth)
    model = digits.trained(images, classes, filters=(8, 16), epochs=3)
    model.save(folder / "digits.keras")
    with_outliers(model, images).save(folder / "outliers.keras")
    page = (ROOT / "docs/quantization.md").read_text()
    example = re.search(r"```python\n(# Needs Keras.*?)```", page, re.DOTALL)[1]
    names = {"lamina": lamina, "keras": keras, "model": model, "images": images, "classes": classes}
    exec(example.replace('"tuned.keras"', repr(str(folder / "tuned.keras"))), names)
    before = lamina.fake_quantize(model, images[:500])
    ranges = [[each.get_weights() for each in m.layers if hasattr(each, "low")] for m in (before, names["tunable"])]
    np.savez(folder / "tuned.npz", x=images[:20], y=names["tunable"](images[:500])[:20], ranges=ranges)

    x = np.random.default_rng(0).normal(size=(8, 12, 12, 3)).astype(np.float32)
    (tunable := lamina.fake_quantize(model := varied(), [x])).save(folder / "varied.keras")
    again = keras.saving.load_model(folder / "varied.keras")
    np.savez(folder / "varied.npz", x=x, y=tunable(x), again=again(x), exact=model(x))
    refusals = [refusal(model, []), refusal(model, [x * np.nan]), refusal(model, [x[..., :2]]), refusal("model", [x])]
    (folder / "refusals.txt").write_text("\n".join(refusals))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
