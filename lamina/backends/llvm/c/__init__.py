"""Libraries for C and C++: a program, the functions that check its arguments and the support code, in one object."""

from lamina.backends.llvm.c.header import MARK
from lamina.backends.llvm.c.interface import Interface
from lamina.backends.llvm.c.library import Library, build
from lamina.backends.llvm.c.packaging import SUFFIXES, packaged

__all__ = ["MARK", "SUFFIXES", "Interface", "Library", "build", "packaged"]
