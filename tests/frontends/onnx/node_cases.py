"""Runs ONNX's own node tests: `python -m tests.frontends.onnx.node_cases [--target cpu] [OPERATOR ...]`.

Every test is run whose operators Lamina claims and whose tensors have Lamina's types. Inputs that must be known when
the model is read become initializers. `--write` puts the table of operators, with the counts, into docs/onnx.md.
"""

import argparse
import os
import re
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import lamina
from lamina.frontends.onnx.files import ELEMENTS
from lamina.frontends.onnx.operators import OPERATORS

PAGE = Path(__file__).parents[3] / "docs/onnx.md"
KNOWN_INPUTS = {name: [*operator.known_inputs] for name, operator in OPERATORS.items()}
KNOWN_INPUTS |= {"If": [0], "Range": [0, 1, 2]}
REFUSED = {
    "BatchNormalization": "outputs for training before opset 14",
    "Conv": "weights of an open shape",
    "ConvTranspose": "weights of an open shape",
    "Dropout": "`training_mode` with a `ratio` above 0, which is random",
    "Gemm": "`alpha` or `beta` for integers",
    "Resize": "`linear` and `cubic` for integers; `antialias`, `exclude_outside` and `tf_crop_and_resize` on open axes",
    "Shrink": "integers",
    "Squeeze": "no `axes` for an open shape",
}
EXPECTED_REFUSALS = re.compile(r"`Dropout` with `training_mode`")


def nodes_in(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g)


def is_claimed(case):
    graph = case.model.graph
    types = [each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)]
    return set(types) <= set(ELEMENTS) and all(not n.domain and n.op_type in KNOWN_INPUTS for n in nodes_in(graph))


def all_cases():
    """Some spell an operator out in others, and have `expanded` in their names."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return [case for case in load_model_tests(kind="node") if is_claimed(case)]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def frozen(model, values):
    """The model with initializers for the inputs that must be known, and the other inputs' values."""
    model, needed = onnx.ModelProto.FromString(model.SerializeToString()), set()
    for node in [*nodes_in(model.graph)][::-1]:
        needed |= {node.input[place] for place in KNOWN_INPUTS[node.op_type] if place < len(node.input)}
        if needed & {*filter(None, node.output)} and node.op_type not in ("Shape", "Size"):
            needed |= {*node.input[: 1 if node.op_type == "CastLike" else None]}
    inputs = {each.name: as_array(value) for each, value in zip(model.graph.input, values, strict=True)}
    model.graph.initializer.extend(numpy_helper.from_array(inputs[name], name) for name in inputs if name in needed)
    return model, [value for name, value in inputs.items() if name not in needed]


def check(case, folder, target):
    """Whether it passes, or else is refused as the manual says. Anything else raises an exception."""
    for values, outputs in case.data_sets:
        model, inputs = frozen(case.model, values)
        onnx.save(model, path := Path(folder, "node.onnx"))
        try:
            program = lamina.load(path, target=target)
        except lamina.Error as problem:
            if EXPECTED_REFUSALS.search(str(problem)):
                return False
            raise
        results = program(*(x if x.ndim else x.item() for x in inputs))
        for got, expected in zip(results if len(outputs) > 1 else [results], map(as_array, outputs), strict=True):
            assert np.shape(got) == expected.shape and (not expected.ndim or got.dtype == expected.dtype)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(got, expected, case.rtol, case.atol)
            else:
                np.testing.assert_array_equal(got, expected)
    return True


def row(name, passed, total):
    inputs = onnx.defs.get_schema(name).inputs
    known = ", ".join(f"`{inputs[place].name}`" for place in KNOWN_INPUTS[name])
    return f"| {name} | {passed} of {total} | {known} | {REFUSED.get(name, '')} |"


def table(outcomes):
    """`outcomes` has a list of booleans for each operator."""
    rows = [row(name, sum(outcomes[name]), len(outcomes[name])) for name in sorted(KNOWN_INPUTS, key=str.lower)]
    return (
        "\n".join(["| Operator | Tests passed | Must be known | Refused |", "| --- | --- | --- | --- |", *rows]) + "\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="run only the tests that use one of these")
    parser.add_argument("--target", default="reference")
    parser.add_argument("--expanded", action="store_true", help="run those that spell an operator out instead")
    parser.add_argument("--write", action="store_true")
    options, outcomes, counts = parser.parse_args(), defaultdict(list), Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LAMINA_CACHE_DIR"] = folder
        for case in all_cases():
            kinds = [node.op_type for node in case.model.graph.node]
            if ("expanded" in case.name) != options.expanded or not {*kinds} & {*(options.operators or kinds)}:
                continue
            try:
                outcome = "pass" if check(case, folder, options.target) else "are refused"
            except Exception as problem:
                outcome = "fail"
                print(f"{case.name}: {type(problem).__name__}: {' '.join(str(problem).split())[:300]}", flush=True)
            counts[outcome] += 1
            outcomes[kinds[-1]].append(outcome == "pass")
    print(f"onnx {onnx.__version__}, {options.target}:", ", ".join(f"{n} {what}" for what, n in counts.items()))
    if options.write:
        PAGE.write_text(re.sub(r"(?m)^\| Operator \|.*\n(\|.*\n)*", lambda _: table(outcomes), PAGE.read_text()))
    return bool(counts["fail"])


if __name__ == "__main__":
    sys.exit(main())
