"""The programs that the repository's examples, manual and tests hold."""

import ast
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
KERAS_FILES = ROOT / "tests/frontends/keras/saved"
_LONGEST = 3000  # characters; a long input is slow, and a change to it seldom meets another


def _files(pattern):
    return sorted(path for folder in ("docs", "examples", "lamina", "tests") for path in (ROOT / folder).rglob(pattern))


def texts(suffix, start):
    """From files, fenced blocks and Python's strings: those with a line that begins like `start`, less comments."""
    found = [part for path in _files(f"*{suffix}") for part in path.read_text().split("// -----")]
    found += [block for path in _files("*.md") for block in path.read_text().split("```")[1::2]]
    for path in sorted((ROOT / "tests").rglob("*.py")):
        constants = (node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant))
        found += [value for value in constants if isinstance(value, str)]
    comment = r"(?m)^\s*#.*\n|\Alam\n" if suffix == ".lam" else r"(?m)^\s*//.*\n|\Amlir\n"
    whole = [re.sub(comment, "", text) for text in found if re.search(f"(?m)^({start})", text) and "}" in text]
    split = (re.findall(rf"(?ms)^(?:{start}).*?^}}\n", text) if len(text) > _LONGEST else [text] for text in whole)
    return [*dict.fromkeys(text for parts in split for text in parts if len(text) <= _LONGEST)]


def layer_specs():
    """One for each layer and operation."""
    from tests.frontends.keras.cases import KERAS_3

    specs = []
    for spec in KERAS_3.values():
        spec = " weights random(0) {\n".join(spec.rsplit(" {\n", 1))
        head = spec.partition("\n")[0]
        specs += [f"{head}\n{line}\n}}" for line in re.findall(r"(?m)^  y\d+ = .*", spec)] or [spec]
    return specs


def onnx_models():
    """ONNX's own small tests of the operators that Lamina has, and random graphs."""
    from tests.frontends.onnx import node_cases, random_graphs

    models = [node_cases.frozen(case.model, case.data_sets[0][0])[0] for case in node_cases.all_cases()]
    models += [random_graphs.generate(seed, most_steps=3)[0] for seed in range(150)]
    return [data for model in models if len(data := model.SerializeToString()) <= 2 * _LONGEST]


def keras_models():
    """Those that older versions saved, and some that the installed Keras makes now, with every layer."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "tests.frontends.keras.save_models", folder, "layers"], cwd=ROOT, check=True
        )
        paths = [*KERAS_FILES.glob("*/*.keras"), *KERAS_FILES.glob("*/*.h5"), *Path(folder).glob("*.keras")]
        return [path.read_bytes() for path in sorted(paths) if ".weights" not in path.name]
