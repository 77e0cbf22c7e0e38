from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

import pytest

from lamina.errors import Error
from lamina.passes.options import configured, descriptions, spelled


class Mode(Enum):
    greedy = "greedy"
    by_pairs = "by-pairs"


@dataclass(frozen=True)
class Options:
    tile_size: int = 0
    """How wide
    a tile is."""
    sizes: tuple[int, ...] = field(default_factory=tuple)
    full: bool = False
    share: float | None = None
    label: str = ""
    mode: Mode = Mode.greedy
    order: Literal["up", "down"] = "up"

    def __post_init__(self):
        if self.tile_size > 100:
            raise ValueError("expected a small tile")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        ("  tile-size=-3\tfull ", {"tile_size": -3, "full": True}),
        ("{tile_size=0x10 full=0}", {"tile_size": 16}),
        ("sizes=4,8 full=TRUE sizes={1, 2}", {"sizes": (4, 8, 1, 2), "full": True}),
        ("sizes= share=1e-3", {"share": 0.001}),
        ("""label="a b,'c'=" mode=by-pairs""", {"label": "a b,'c'=", "mode": Mode.by_pairs}),
        ("label=cpu:haswell order=down", {"label": "cpu:haswell", "order": "down"}),
    ],
)
def test_options_are_read_and_spelled(text, expected):
    assert configured(Options, "p", text) == Options(**expected)
    assert configured(Options, "p", spelled(Options(**expected))) == Options(**expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tile-sise=1", "did you mean `tile-size`"),
        ("tile-size", "expected an integer for `tile-size`, found nothing"),
        ("tile-size=1,2", "expected an integer"),
        ("sizes=1,a", "several with commas between"),
        ("full=yes", "`true` or `false`"),
        ("mode=lazy", "`greedy` or `by-pairs`"),
        ("tile-size=101", "bad options for `p`: expected a small tile"),
    ],
)
def test_a_bad_option_is_named(text, message):
    with pytest.raises(Error, match=message):
        configured(Options, "p", text)


def test_an_option_is_described_by_the_string_after_it():
    assert descriptions(Options) == {"tile_size": "How wide a tile is."}
