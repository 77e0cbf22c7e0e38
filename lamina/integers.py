"""Arithmetic on Python's integers that the standard library lacks."""


def power_of_two_above(count: int) -> int:
    """The least that is no less than the count."""
    return 1 << max(count - 1, 0).bit_length()


def power_of_two_below(count: int) -> int:
    """The greatest that is no greater than the count, or else 1."""
    return 1 << max(count, 1).bit_length() - 1


def wrapped(number: int, bits: int = 64) -> int:
    """The signed integer of that width with the same low bits."""
    half = 1 << bits >> 1
    return (number + half) % (1 << bits) - half
