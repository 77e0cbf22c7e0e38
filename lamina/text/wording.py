"""Upstream's words for the errors that xDSL's parser finds, since tests of diagnostics quote them."""

import re

_REWORDINGS = {
    r"Integer value (\S+) is out of range for type (\S+) .*": r"integer constant out of range for attribute: \1 : \2",
    r"Floating point value is not valid for integer type\.": "floating point value not valid for specified type",
    r"Identifier not in space (\S+)": r"use of undeclared identifier '\1'",
    r"undefined symbol alias '[#!](.*)'": r"undefined symbol alias id '\1'",
    r"re-declaration of alias '#(.*)'": r"redefinition of attribute alias id '\1'",
    r"re-declaration of alias '!(.*)'": r"redefinition of type alias id '\1'",
    r"expected (\d+) operand types but had (\d+)": r"expected \2 operand types but had \1",
    r"Expected shape type\.|Expected vector element type": "expected non-function type",
    r"(.*) should be of base attribute (.*)": r"invalid kind of type specified: expected \2, but found '\1'",
    r"('\w*') is not a valid (\w+)": r"expected a case of \2, found \1",
    r"(?:float|int) too large to .*": "floating point value too large for its type",
    r"argument out of range|.* format requires .* <= number <= .*": "integer constant out of range for attribute",
    r"Unexpected attribute (.*)": r"invalid kind of type specified: '\1'",
}


def is_foreseen(error: Exception) -> bool:
    return any(re.fullmatch(pattern, str(error)) for pattern in _REWORDINGS)


def reworded(cause: str) -> str:
    cause = " ".join(cause.split())
    for pattern, upstream in _REWORDINGS.items():
        if match := re.fullmatch(pattern, cause):
            return match.expand(upstream)
    return cause[0].lower() + cause[1:] if cause[:2].istitle() and cause[1:2].islower() else cause
