"""Values nested in lists and dictionaries, as Keras passes arguments."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast


def leaves(tree: Any) -> Iterator[Any]:
    """In Keras's order, which for a dictionary is that of its sorted keys."""
    if type(tree) is dict:
        tree = [value for _, value in sorted(cast(dict[str, Any], tree).items(), key=lambda item: item[0])]
    if type(tree) in (list, tuple):
        for branch in cast(Sequence[Any], tree):
            yield from leaves(branch)
    else:
        yield tree


def mapped(tree: Any, function: Callable[[Any], Any]) -> Any:
    if type(tree) is dict:
        return {key: mapped(value, function) for key, value in cast(dict[str, Any], tree).items()}
    if type(tree) in (list, tuple):
        return [mapped(branch, function) for branch in cast(Sequence[Any], tree)]
    return function(tree)
