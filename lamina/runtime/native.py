"""Links object code into this process."""

import ctypes
import threading
from collections.abc import Mapping
from typing import Any

from llvmlite import binding  # pyright: ignore[reportMissingTypeStubs]

from lamina.errors import Error, diagnostic
from lamina.runtime.memory import address
from lamina.runtime.processors import at_fork
from lamina.scalars import Values
from lamina.target import Target

ENTRY = "lamina_entry"
# What the support object defines. Programs call the first four, and LLVM calls the rest on a CPU that lacks `f16`.
SUPPORT_SYMBOLS = (
    *("lamina_parallel_for", "lamina_allocate", "lamina_free", "lamina_free_all"),
    *("__extendhfsf2", "__extendhfdf2", "__truncsfhf2", "__truncdfhf2"),
)
AFTER_FORK = "lamina_after_fork"

_llvm: Any = binding
_lock = threading.Lock()
_support: dict[str, int] = {}


def host() -> Target:
    """This machine, with the features that both its CPU and its operating system support."""
    features = sorted(name for name, present in _llvm.get_host_cpu_features().items() if present)
    return Target(_llvm.get_process_triple(), _llvm.get_host_cpu_name(), tuple(features))


def check_runnable(target: Target) -> None:
    """Refuses a target whose code would stop this process with an illegal instruction."""
    here, way_out = host(), "compile it for the target `cpu`"
    if _platform(target) != _platform(here):
        raise Error(diagnostic(f"code for {target.triple} cannot run on this {here.triple} machine", help=way_out))
    if missing := sorted(set(target.features) - set(here.features)):
        cause = f"code for {target.cpu} cannot run on this machine, which lacks {', '.join(missing)}"
        raise Error(diagnostic(cause, help=way_out))


def _platform(target: Target) -> tuple[str, bool]:
    return target.triple.partition("-")[0], "linux" in target.triple


class NativeCode:
    """A program's object code, linked to the support object. It is unloaded with this object, so keep that alive.

    `address` is that of `int32 lamina_entry(const int64 *slots)`. Only the first `support_object` in a process is used.
    """

    def __init__(
        self,
        object_code: bytes,
        support_object: bytes,
        weights: Mapping[str, Values] | None = None,
        imports: Mapping[str, int] | None = None,
    ) -> None:
        with _lock:
            if not _support:
                _load_support(support_object)
        self._weights = weights or {}
        addresses = {f"lamina.weights.{name}": address(values) for name, values in self._weights.items()}
        self._library = _link(object_code, {**_support, **addresses, **(imports or {})}, [ENTRY])
        self.address: int = self._library[ENTRY]


def _load_support(support_object: bytes) -> None:
    _llvm.initialize_native_target()
    _llvm.initialize_native_asmprinter()
    library = _link(support_object, {}, [*SUPPORT_SYMBOLS, AFTER_FORK])
    library.detach()  # never unloaded, since the pool's threads run this code until the process ends
    at_fork(after_in_child=ctypes.CFUNCTYPE(None)(library[AFTER_FORK]))
    _support.update({name: library[name] for name in SUPPORT_SYMBOLS})


def _link(object_code: bytes, imports: dict[str, int], exports: list[str]) -> Any:
    """What owns the code, and gives the addresses of `exports` by name."""
    builder = _llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    for name, place in imports.items():
        builder.import_symbol(name, place)
    for name in exports:
        builder.export_symbol(name)
    # A linker never forgets a library, so each has a linker of its own, which goes with it.
    linker = _llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
    try:
        return builder.link(linker, "lamina")
    except RuntimeError as error:
        cause = f"the compiled code cannot be linked: {error}"
        raise Error(diagnostic(cause, help="it may call only Lamina's support code and the C library")) from None
