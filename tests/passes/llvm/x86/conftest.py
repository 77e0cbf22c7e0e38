import numpy as np
import pytest

import lamina
from tests.programs.guard_pages import call_guarded
from tests.programs.support import COMPILED_TARGETS


@pytest.fixture(params=[name for name in COMPILED_TARGETS if name in ("cpu", "cpu:haswell")])
def check(request):
    """Checks stages, each given as its declaration, its definition and its values, with a guard at either end."""

    def run(parameters, arguments, stages):
        outputs = ", ".join(f"out{number}: {declared}" for number, (declared, _, _) in enumerate(stages))
        body = "\n".join(f"out{number}[x] = {value}" for number, (_, value, _) in enumerate(stages))
        program = lamina.compile(f"pipeline p({parameters}) -> ({outputs}) {{\n{body}\n}}", target=request.param)
        for flush in ("start", "end"):
            results = call_guarded(program, arguments, [wanted for _, _, wanted in stages], flush)
            for found, (_, value, wanted) in zip(results, stages, strict=True):
                np.testing.assert_array_equal(found, wanted, value, strict=True)

    return run
