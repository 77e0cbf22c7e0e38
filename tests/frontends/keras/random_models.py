"""Random layer specs, with shared layers, nested models, several inputs and outputs, and odd sizes.

Every tensor has the same channels, and most layers keep height and width, so that a layer which is given another's
weights still runs, and is caught by its results.
"""

import random


def spec(seed):
    choose = random.Random(seed)
    channels, is_open = choose.choice([1, 2, 3, 5]), choose.random() < 0.5
    extents = "H, W" if is_open else f"{choose.randrange(5, 14)}, {choose.randrange(5, 14)}"
    models, texts = [], []
    for name in [*choose.sample(["first", "frozen", "last"], choose.randrange(4)), "net"]:
        inputs = [f"{name}_{k}" for k in range(choose.choice([1, 1, 2, 3]))]
        lines, outputs = _body(choose, inputs, channels, models, is_last=name == "net")
        parameters = ", ".join(f"{each}: f32[N, {extents}, {channels}]" for each in inputs)
        texts.append(f"network {name}({parameters}) {{\n  " + "\n  ".join(lines) + "\n}\n")
        models.append((name, len(inputs), outputs))
    return "\n".join(texts)


def _layer(choose, channels):
    window, activation = (choose.randint(1, 4), choose.randint(1, 4)), choose.choice([None, "relu", "tanh", "silu"])
    options = f'{window}, padding="same", activation={activation!r}, use_bias={choose.random() < 0.7}'
    name = f'name="{choose.choice(["a", "frozen", "z"])}{choose.randrange(10**6)}"' if choose.random() < 0.3 else ""
    return choose.choice(
        [
            *(f"{kind}({channels}, {options}, {name})" for kind in ("Conv2D", "Conv2D", "SeparableConv2D")),
            f"Conv2DTranspose({channels}, {options}, {name})",
            f"DepthwiseConv2D({options}, dilation_rate={choose.randint(1, 2)}, {name})",
            f"Dense({channels}, {activation!r}, {name})",
            f"BatchNormalization(scale={choose.random() < 0.7}, center={choose.random() < 0.7}, {name})",
            f"BatchNormalization({name})",
            f"PReLU(shared_axes=[1, 2], {name})",
            f'{choose.choice(["MaxPooling2D", "AveragePooling2D"])}({window}, 1, "same", {name})',
            choose.choice(["ReLU(6.0)", "Dropout(0.2)", "LeakyReLU()", "GroupNormalization(1)"]),
        ]
    ).replace(", )", ")")


def _head(choose, x):
    steps, mode = (choose.randint(1, 3), choose.randint(1, 3)), choose.choice(["same", "valid"])
    return choose.choice(
        [
            x,
            f'Conv2D({choose.randint(1, 19)}, {choose.randint(1, 5)}, {steps}, "{mode}")({x})',
            f'Conv2DTranspose(3, {choose.randint(1, 4)}, {steps}, "{mode}")({x})',
            f'DepthwiseConv2D(3, {steps[0]}, "{mode}", {steps[1]})({x})',
            f'{choose.choice(["MaxPooling2D", "AveragePooling2D"])}(3, {steps}, "{mode}")(ZeroPadding2D()({x}))',
            f'UpSampling2D({steps}, interpolation="{choose.choice(["nearest", "bilinear"])}")({x})',
            f"Dense({choose.randint(1, 11)})(GlobalAveragePooling2D()({x}))",
        ]
    )


def _body(choose, inputs, channels, models, is_last):
    """Its lines, and how many outputs it has."""
    if len(inputs) == 1 and choose.random() < 0.3:
        return [_layer(choose, channels) for _ in range(choose.randint(1, 5))], 1
    lines = [f"shared_{k} = {_layer(choose, channels)}" for k in range(2)]
    tensors, unused = [*inputs], [*inputs]

    def operand():
        return unused.pop(choose.randrange(len(unused))) if unused and choose.random() < 0.6 else choose.choice(tensors)

    for _ in range(choose.randint(3, 10 if is_last else 5)):
        count, kind = 1, choose.choice(["layer", "layer", "layer", "shared", "shared", "merge", "model", "operator"])
        if kind == "model" and models:
            name, arity, count = choose.choice(models)
            value = f"{name}([{', '.join(operand() for _ in range(arity))}])" if arity > 1 else f"{name}({operand()})"
        elif kind == "merge":
            value = f"{choose.choice(['Add', 'Average', 'Maximum'])}()([{operand()}, {operand()}])"
            joined = f"Conv2D({channels}, 1)(Concatenate()([{operand()}, {operand()}]))" if choose.random() < 0.4 else 0
            value = f"Add()([{value}, {joined}])" if joined else value
        elif kind == "operator":
            value = f"{operand()} * 0.5 + {operand()}"
        else:
            value = f"{f'shared_{choose.randrange(2)}' if kind == 'shared' else _layer(choose, channels)}({operand()})"
        new = [f"t{len(tensors) + k}" for k in range(count)]
        lines.append(f"{', '.join(new)} = {value}")
        tensors, unused = tensors + new, unused + new
    outputs = [f"Identity()({x})" if x in inputs else x for x in unused]
    return [*lines, f"return {', '.join(_head(choose, x) if is_last else x for x in outputs)}"], len(outputs)
