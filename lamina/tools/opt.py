"""`lamina-opt`: runs passes on IR text, as `mlir-opt` does."""

import sys
from collections.abc import Sequence

from lamina.garbage import skip_last_collection, without_collection
from lamina.tools.reporting import exit_status


def main(arguments: Sequence[str] | None = None) -> int:
    skip_last_collection()
    return exit_status(lambda: _run(sys.argv[1:] if arguments is None else arguments))


@without_collection()
def _run(arguments: Sequence[str]) -> int:
    from lamina.tools.optimizing import driver, flags  # here, so that importing goes without collection too

    return driver.run(flags.parse(arguments))
