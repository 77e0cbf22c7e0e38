"""How large a program may be. Below these limits, the time to compile grows linearly."""

from collections.abc import Generator
from contextlib import contextmanager

from lamina.frontends.lam.spans import Span

MAX_CHARACTERS = 1_000_000  # in a file and its imports together
MAX_TOKENS = 200_000  # in one file
MAX_FILES = 256
MAX_IMPORT_DEPTH = 32
MAX_NAME_LENGTH = 200
MAX_NESTING = 100  # of brackets; and of expressions, blocks and calls together
MAX_LOOP_NESTING = 32  # of `repeat` blocks and `for` clauses
MAX_ITERATIONS = 10_000  # of a `for` block, times those of the blocks around it
MAX_TERMS = 100_000  # names, numbers, operators and statements, once loops, functions and calls are expanded
MAX_AXES = 8
MAX_EXPONENT = 64  # of an integer power
MAX_MEDIAN_TERMS = 1024
MAX_EXTENT_TERMS = 100  # in one extent of a signature


class Budget:
    """Counts how much of a program has been expanded, and how deep the expansion now is."""

    def __init__(self) -> None:
        self.spent = 0
        self._depth = 0

    def spend(self, span: Span, terms: int = 1) -> None:
        self.foresee(span, terms)
        self.spent += terms

    def foresee(self, span: Span, terms: int) -> None:
        """Refuses now what is sure to be refused later."""
        if self.spent + terms > MAX_TERMS:
            raise span.error(
                f"the program has more than {MAX_TERMS:,} terms once its loops, functions and calls are expanded",
                "use a reduction or `repeat`, which are not unrolled",
            )

    @contextmanager
    def nested(self, span: Span) -> Generator[None]:
        self.spend(span)
        if self._depth == MAX_NESTING:
            raise span.error(
                f"expressions, blocks and calls nest more than {MAX_NESTING} deep here",
                "give an inner part a stage of its own",
            )
        self._depth += 1
        yield
        self._depth -= 1
