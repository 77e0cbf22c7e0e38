"""Compares Lamina with Keras on every model that `save_models.py` has put in a folder.

python tests/frontends/keras/check_models.py FOLDER [TARGET [PATTERN]]
"""

import sys
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[3]))

import lamina

LEAST_DECIBELS = 80


def models_in(folder):
    paths = sorted(Path(folder).iterdir())
    return [path for path in paths if path.suffix in (".keras", ".h5", ".lam") and ".weights" not in path.suffixes]


def decibels(path, target):
    """The signal-to-noise ratio of the worst output."""
    arrays = np.load(path.with_suffix(".npz"))
    inputs, expected = ([arrays[key] for key in arrays if key.startswith(role)] for role in ("in", "out"))
    found = lamina.load(path, target=target)(*inputs)
    ratios = []
    for got, wanted in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
        np.testing.assert_equal((np.shape(got), np.asarray(got).dtype), (wanted.shape, wanted.dtype))
        signal, noise = (np.square(values, dtype=float).sum() for values in (wanted, got - wanted.astype(float)))
        ratios.append(10 * np.log10(signal / noise) if noise else np.inf)
    return np.min(ratios)


def main(folder, target="cpu", pattern="*"):
    results = []
    for path in (path for path in models_in(folder) if fnmatch(path.name, pattern)):
        try:
            results.append(decibels(path, target))
            print(f"{path.name}: {results[-1]:.1f} dB{'' if results[-1] >= LEAST_DECIBELS else ', FAILED'}", flush=True)
        except Exception as problem:
            results.append(np.nan)
            print(f"{path.name}: FAILED with {problem!r}", flush=True)
    passed = sum(result >= LEAST_DECIBELS for result in results)
    print(f"{passed} of {len(results)} reach {LEAST_DECIBELS} dB; the worst is {np.min(results):.1f} dB")
    return int(passed < len(results))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
