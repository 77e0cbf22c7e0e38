import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

from lamina.dialects import facts
from lamina.passes.image.instruments.times import read_shares


def test_a_parallel_loop_is_divided_as_its_tasks_are():
    """Of 100 ticks, `first` takes 20, and `out` 70: its tasks together take 140, of which `inner` takes 105."""
    tree = [("", -1, 100), ("first", 0, 20), ("out", 0, 70), ("out", 2, 70), ("out", 3, 140), ("inner", 4, 105)]
    spans = [{"slot": 4096 * k, "part": (s, 0), "parent": p, "is_task": k == 4} for k, (s, p, _) in enumerate(tree)]
    readings = np.zeros((len(tree), 4096), np.int64)
    readings[:, 0], readings[:, 8] = 10, [ticks - 10 for _, _, ticks in tree]
    facts.put(module := ModuleOp([]), facts.PROBES, {"spans": spans})
    wanted = {("", 0): 0.1, ("first", 0): 0.2, ("out", 0): 0.175, ("inner", 0): 0.525}
    assert read_shares(module, readings.ravel()) == pytest.approx(wanted)
