"""The choices in quantizing a network, with the defaults that measure best on trained models."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Literal, get_args

from lamina.errors import Error, diagnostic
from lamina.wording import one_of, quoted

Activations = Literal["int8", "int16"]
Method = Literal["min-max", "percentile", "least-error"]

TRIALS = 6  # of a search


@dataclass(frozen=True)
class Settings:
    activations: Activations = "int8"
    per_channel: bool = True
    calibration: Method | None = None
    percentile: float = 99.999
    equalize: bool | None = None
    correct_bias: bool = True
    fixed_point: bool = False

    def __post_init__(self) -> None:
        for name, kind in (("activations", Activations), ("calibration", Method)):
            if (value := getattr(self, name)) not in (*get_args(kind), getattr(Settings, name)):
                raise Error(f"`{name}` must be {quoted(get_args(kind))}, found {value!r}")
        for name in ("per_channel", "equalize", "correct_bias", "fixed_point"):
            if (value := getattr(self, name)) not in (True, False, getattr(Settings, name)):
                raise Error(f"`{name}` must be True or False, found {value!r}")
        if not isinstance(self.percentile, Real) or not 50 < self.percentile <= 100:
            raise Error(f"`percentile` must be above 50 and at most 100, found {self.percentile!r}")
        if self.percentile != Settings.percentile and self.method != "percentile":
            raise Error(f"`percentile` is for the calibration `percentile`, and has no effect on `{self.method}`")

    @staticmethod
    def for_search(options: Mapping[str, Any]) -> "Settings":
        known = [field.name for field in fields(Settings) if field.name != "activations"]
        for name in options.keys() - known:
            raise Error(diagnostic(f"a search has no option `{name}`", help=one_of(name, known)))
        given = Settings("int16", **options)  # its ranges must serve 16 bits too
        return replace(given, activations="int8", calibration=given.method)

    @property
    def method(self) -> Method:
        """16 bits have nothing to gain from clipping."""
        usual = "least-error" if self.activations == "int8" else "min-max"
        return self.calibration or (usual if self.percentile == Settings.percentile else "percentile")

    @property
    def equalizes(self) -> bool:
        """Scales for each channel leave it nothing to gain."""
        return not self.per_channel if self.equalize is None else self.equalize
