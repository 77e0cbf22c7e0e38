"""The sizes at which the programs of examples/parboil are timed. They were tuned at the medium ones."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "parboil"))
import problems

__all__ = ["SIZES", "problems"]

SIZES = {
    "medium": {
        "spmv": (150_000, 24),
        "sgemm": (1024, 1056, 992),
        "stencil": (64, 256, 256, 5),
        "lbm": (100, 80, 120, 1),
        "bfs": (1_000_000, 6),
        "tpacf": (5, 4096),
        "cutcp": (96, 96, 96, 24),
    },
    "other": {
        "spmv": (20_011, 40),
        "sgemm": (523, 701, 389),
        "stencil": (97, 131, 403, 2),
        "lbm": (27, 41, 75, 2),
        "bfs": (100_003, 12),
        "tpacf": (21, 1001),
        "cutcp": (53, 77, 115, 18),
    },
}
