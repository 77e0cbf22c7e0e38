"""Has Keras 2 or 3 save models, each with inputs and its own outputs, for `check_models.py`. It does not need Lamina.

python tests/frontends/keras/save_models.py FOLDER layers           # every case in cases.py
python tests/frontends/keras/save_models.py FOLDER random 0 200     # random models, by their seeds
python tests/frontends/keras/save_models.py FOLDER ResNet50 ...     # models of `keras.applications`
"""

import logging
import os
import re
import sys
import textwrap
import warnings
from pathlib import Path

os.environ.setdefault("KERAS_BACKEND", "numpy")
sys.path.insert(0, str(Path(__file__).parents[3]))

import keras
import numpy as np

from tests.frontends.keras import cases, random_models

IS_KERAS_3 = hasattr(keras, "ops")
SIZES = {"N": 2, "H": 11, "W": 8}
TYPES = {"f32": "float32", "f64": "float64", "u8": "uint8", "i32": "int32"}


def built(spec):
    """The model that a layer spec describes, made by running its lines as Python."""
    keras.backend.clear_session()
    names = {**vars(keras.layers), **({"ops": keras.ops} if IS_KERAS_3 else {"tf": __import__("tensorflow")})}
    for name, parameters, body in re.findall(r"network (\w+)\((.*?)\).*?{\n(.*?)\n}", spec, re.DOTALL):
        inputs = {
            key: keras.Input(batch_shape=eval(f"[{shape}]", dict.fromkeys(SIZES)), dtype=TYPES[type], name=key)
            for key, type, shape in re.findall(r"(\w+): (\w+)\[(.*?)]", parameters)
        }
        body, tensors = textwrap.dedent(body), [*inputs.values()]
        if "return" in body:
            exec(body.replace("return ", "outputs = "), local := names | inputs)
            outputs = [*local["outputs"]] if isinstance(local["outputs"], tuple) else local["outputs"]
            model = keras.Model(tensors if tensors[1:] else tensors[0], outputs, name=name)
        else:
            model = keras.Sequential([*tensors, *(eval(line, names) for line in body.splitlines())], name=name)
        names[name] = model
    return model


def set_weights(model, generator):
    """Keras's own give outputs near zero, and statistics that change nothing."""
    for variable in model.weights:
        name, shape = variable.name.rpartition("/")[2], tuple(variable.shape)
        is_depthwise = "depthwise" in getattr(variable, "path", variable.name) or "dwconv" in variable.name
        if name.startswith(("gamma", "scale", "variance", "moving_variance")):
            variable.assign(generator.uniform(0.5, 1.5, shape))
        elif not name.startswith("count"):
            terms = np.prod(shape[: -2 if is_depthwise else -1]) if "kernel" in name else 25
            variable.assign(generator.standard_normal(shape) / np.sqrt(terms))


def random_inputs(model, generator):
    def extents(shape):
        return [extent or [*SIZES.values()][min(axis, 2)] for axis, extent in enumerate(shape)]

    arrays = [(generator.standard_normal(extents(x.shape)), getattr(x.dtype, "name", x.dtype)) for x in model.inputs]
    return [(values * 2 if "float" in type else abs(values) * 50).astype(type) for values, type in arrays]


def save(model, inputs, stem, suffixes):
    outputs = model(inputs if inputs[1:] else inputs[0], training=False)
    outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
    arrays = {f"in{k}": x for k, x in enumerate(inputs)} | {f"out{k}": np.asarray(y) for k, y in enumerate(outputs)}
    np.savez(f"{stem}.npz", **arrays)
    logging.disable()  # that `.h5` is an old format
    with warnings.catch_warnings(action="ignore"):
        for suffix in suffixes:
            (model.save_weights if suffix == ".weights.h5" else model.save)(f"{stem}{suffix}")
    logging.disable(logging.NOTSET)


def tangled():
    """What a spec cannot say: dictionaries, a layer that several models share, and namesakes that are not shared."""
    layers = keras.layers
    shared = layers.Dense(3, name="shared")
    first, second = (
        keras.Sequential([shared, layers.Dense(3, name="own"), layers.BatchNormalization()], name=name) for name in "ab"
    )
    inner = {name: keras.Input([3], name=name) for name in "qp"}
    both = keras.Model(inner, {"z": first(inner["q"]), "y": layers.Dense(3)(inner["p"])})
    x, y = keras.Input([3]), keras.Input([3])
    results = both({"q": shared(x), "p": second(y)})
    return keras.Model([y, x], [layers.Dense(2)(results["z"]), layers.Dense(3)(results["y"])])


def save_spec(spec, stem, seed=0):
    save_model(built(spec), stem, seed)
    if IS_KERAS_3 and "x[" not in spec:  # a spec has no slices
        before, _, after = spec.rpartition(" {\n")
        Path(f"{stem}.lam").write_text(f'{before} weights "{stem.name}.weights.h5" {{\n{after}')


def save_model(model, stem, seed=0):
    generator = np.random.default_rng(seed)
    set_weights(model, generator)
    for layer in model._flatten_layers():
        if hasattr(layer, "finalize_state"):
            layer.finalize_state()
        if "frozen" in layer.name:
            layer.trainable = False
    save(model, random_inputs(model, generator), stem, [".keras", ".h5", ".weights.h5"])


def save_application(name, stem):
    """Each batch norm gets the statistics of what reaches it, as after training."""
    model = getattr(keras.applications, name)(weights=None, classifier_activation=None)
    set_weights(model, generator := np.random.default_rng(0))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
        elif isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()
    shape = [extent or 224 for extent in model.inputs[0].shape[1:]]
    images = generator.uniform(0, 255, (3, *shape)).astype(np.float32)
    model(images[1:], training=True)
    save(model, [images[:1]], stem, [".keras"] if IS_KERAS_3 else [".h5"])


def main(folder, what, *rest):
    (folder := Path(folder)).mkdir(exist_ok=True)
    if what == "layers":
        for name, spec in (cases.KERAS_3 if IS_KERAS_3 else cases.KERAS_2).items():
            if not rest or name in rest:
                save_spec(spec, folder / name)
        save_model(tangled(), folder / "tangled")
    elif what == "random":
        for seed in range(*map(int, rest)):
            save_spec(random_models.spec(seed), folder / f"random_{seed}", seed)
    else:
        for name in (what, *rest):
            save_application(name, folder / name)


if __name__ == "__main__":
    main(*sys.argv[1:])
