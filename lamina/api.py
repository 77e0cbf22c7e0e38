"""`lamina.load` and `lamina.compile`. The compiler is imported only for a program that the cache does not have."""

import contextlib
import functools
import operator
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from lamina.errors import Error, diagnostic
from lamina.extensions import added, present
from lamina.runtime import cache, memory
from lamina.runtime.artifact import Artifact, Binary, Request, Template, looks_like_mlir, model_format
from lamina.runtime.executable import Executable
from lamina.runtime.extents import Extents
from lamina.runtime.graphs import frames, mappings
from lamina.runtime.graphs.description import Graph
from lamina.runtime.kernel import Kernel, Plan
from lamina.runtime.opencl import names
from lamina.runtime.opencl.protocol import GroupTooLarge
from lamina.runtime.plain import Code, PlainKernel
from lamina.runtime.processors import at_fork, default_threads
from lamina.runtime.program import AnyKernel, Origin, Program
from lamina.runtime.views import Copier
from lamina.scalars import MAX_EXTENT, Element
from lamina.target import Device

if TYPE_CHECKING:
    from lamina.text import WeightsOutput

MAX_THREADS = 1024
_MAX_CHARACTERS = 1 << 26

# Neither xDSL nor LLVM's bindings are safe in two threads, or in a child that was forked in the middle of their work.
_compiling = threading.RLock()
at_fork(before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release)


def load(
    path: str | os.PathLike[str],
    *,
    entry: str | None = None,
    target: str = "cpu",
    threads: int | None = None,
    strict_fp: bool = False,
    sizes: Mapping[str, int] | None = None,
    mapping: Mapping[str, str] | str | None = None,
    devices: Sequence[str] | None = None,
) -> Program:
    """Compiles a `.lam` file, an ONNX or Keras model, or an `.mlir` file: hand-written, saved or printed by `--emit`.

    `entry` names the pipeline, network or function, by default the file's last public one. `target` is `cpu`,
    `cpu:scalar`, `cpu:NAME`, `opencl`, `opencl:N` or `reference`. `threads` defaults to the processors that this
    process may use. `strict_fp` forbids reordering and fusing float arithmetic. `sizes` fixes sizes at compile time,
    as in `{"H": 1080}`.

    `mapping` puts nodes on other targets, as in `{"smooth": "opencl"}`. With `"auto"`, the first call measures the
    `devices`, by default the CPU and each OpenCL device that works, and chooses.
    """
    return program_for(request_for_file(path, entry, target, strict_fp, sizes), threads, mapping, devices)


def compile(
    text: str,
    *,
    entry: str | None = None,
    target: str = "cpu",
    threads: int | None = None,
    strict_fp: bool = False,
    sizes: Mapping[str, int] | None = None,
    mapping: Mapping[str, str] | str | None = None,
    devices: Sequence[str] | None = None,
) -> Program:
    """Like `load`, for a program's text. Its imports are relative to the working directory."""
    _expect(text, str, "the program's text must be a string")
    text = text.removeprefix("\ufeff")
    request = _request(text, "<string>", looks_like_mlir(text), entry, target, strict_fp, sizes)
    return program_for(request, threads, mapping, devices)


def compiling() -> contextlib.AbstractContextManager[object]:
    """For code above this module that works on IR."""
    return _compiling


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Adds a plugin's Python file to every later compile in this process, as `--load` does."""
    _expect(path, (str, os.PathLike), "the plugin's path must be a string or a path")
    from lamina.plugin import loading

    with _compiling:
        loading.load([os.fsdecode(path)])


def simulate(device: str, *, slowdown: float = 1.0, fails: bool = False) -> contextlib.AbstractContextManager[None]:
    """For trying a policy out: in this block, a mapped program finds the device so many times slower, or failing."""
    kind = str(device).partition(":")[0]
    if kind not in (mappings.HOST, "reference", names.DEFAULT, *added.targets()) and "-" not in kind:  # as in a triple
        raise Error(f"`simulate` takes a device such as 'cpu' or 'opencl', found {device!r}")
    return frames.hindering(device, slowdown, fails)


def opencl_queue(target: str = "opencl") -> Any:
    """The `pyopencl.CommandQueue` in which programs for this target run. Arrays made with it need no waiting."""
    _expect(target, str, "`target` must be a name such as 'opencl'")
    from lamina.runtime.opencl import devices, queues

    return queues.queue_on(devices.chosen(target)).handle


def request_for_file(
    path: str | os.PathLike[str], entry: str | None, target: str, strict_fp: bool, sizes: Mapping[str, int] | None
) -> Request:
    _expect(path, (str, os.PathLike), "the program's path must be a string or a path")
    path = os.fsdecode(path)
    text = _content(path, is_text=not model_format(path))
    return _request(text, path, path.lower().endswith(".mlir"), entry, target, strict_fp, sizes)


def _content(path: str, is_text: bool) -> str:
    """The file's text, or else its digest."""
    try:
        if not is_text:
            return cache.of_file(path)
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        way_out = "a program is a `.lam` or `.mlir` file, saved as UTF-8, or an `.onnx`, `.keras` or `.h5` model"
        raise Error(diagnostic(f"cannot read {path}: it is not UTF-8 text", help=way_out)) from None
    except (OSError, ValueError) as problem:
        shown = path if len(path) < 256 and path.isprintable() else "that path"
        way_out = "`lamina.load` takes a path; `lamina.compile` takes a program's text" if "{" in path else None
        raise Error(diagnostic(f"cannot read {shown}: {getattr(problem, 'strerror', problem)}", help=way_out)) from None
    if len(text) > _MAX_CHARACTERS:
        raise Error(f"cannot read {path}: a program's file has at most {_MAX_CHARACTERS} characters")
    return text


def _request(
    text: str,
    path: str,
    is_mlir: bool,
    entry: str | None,
    target: str,
    strict_fp: bool,
    sizes: Mapping[str, int] | None,
) -> Request:
    _expect(entry, (str, type(None)), "`entry` must be the name of a pipeline or function")
    _expect(target, str, "`target` must be a name such as 'cpu'")
    _expect(sizes, (Mapping, type(None)), "`sizes` must be a mapping such as {'H': 1080}")
    fixed = {name: integer(size, f"the size `{name}`", 0, MAX_EXTENT) for name, size in (sizes or {}).items()}
    return Request(text, path, is_mlir, entry, target, bool(strict_fp), fixed, {})


def _expect(value: object, kind: type | tuple[type, ...], rule: str) -> None:
    if not isinstance(value, kind):
        raise Error(f"{rule}, found {type(value).__name__}")


def integer(value: Any, what: str, least: int, greatest: int) -> int:
    with contextlib.suppress(TypeError):
        if least <= (number := operator.index(value)) <= greatest:
            return number
    raise Error(f"{what} must be an integer from {least} to {greatest}, found {value!r}")


def thread_count(threads: int | None) -> int:
    return min(default_threads(), MAX_THREADS) if threads is None else integer(threads, "`threads`", 1, MAX_THREADS)


def program_for(
    request: Request,
    threads: int | None,
    mapping: Mapping[str, str] | str | None = None,
    devices: Sequence[str] | None = None,
) -> Program:
    is_auto = isinstance(mapping, str) and mapping == mappings.AUTO
    if mapping is not None:
        request = request._replace(mapping={} if is_auto else mappings.checked(mapping))
    if devices is not None:
        devices = mappings.checked_devices(devices)
    count, absolute = thread_count(threads), os.path.abspath(request.path)

    def again() -> Request:
        # Imports stay relative to the program, even if the working directory has changed since it was loaded.
        return request if os.path.abspath(request.path) == absolute else request._replace(path=absolute)

    def specialize(types: dict[str, Element]) -> AnyKernel:
        return cast(AnyKernel, _kernel(again()._replace(types=types), count)[0])

    def mapped(mapping: dict[str, str]) -> Program:
        check("map the program")
        return program_for(again(), count, mapping, devices)

    def chunked(types: dict[str, Element], positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        from lamina.chunks import calling

        check("split the program into chunks")
        with _compiling:
            return calling.call(again()._replace(types=request.types | types), positional, named, compile)

    def check(action: str) -> None:
        if changed := [source for source, digest in sources.items() if not _is_current(source, digest)]:
            cause = f"cannot {action}: {changed[0]} has changed or gone since the program was loaded"
            raise Error(diagnostic(cause, help="Lamina reads the source again: put that back, or load it again"))

    first, imports = _kernel(request, count)
    sources = imports | ({absolute: request.text} if model_format(request.path) else {})
    origin = Origin(again, check, count, mapped, devices, chunked)
    program = Program(first, specialize, functools.partial(_save, origin), origin)
    if is_auto:
        program.remap(mappings.AUTO)
    return program


def _save(origin: Origin, path: str | os.PathLike[str]) -> None:
    """Only code is kept of a program, so it is read again."""
    from lamina import compiler

    def printed(weights: "WeightsOutput") -> str:
        origin.check(f"save {path}")
        saved = compiler.saved(origin.request(), weights)
        origin.check(f"save {path}")
        return saved

    write_saved(path, printed)


def write_saved(path: str | os.PathLike[str], printed: Callable[["WeightsOutput"], str]) -> None:
    from lamina.text import WeightsOutput

    _expect(path, (str, os.PathLike), "the path to save to must be a string or a path")
    if not (path := os.fsdecode(path)).lower().endswith(".mlir") or "\0" in path:
        raise Error(diagnostic(f"cannot save {path!r}: a saved program is MLIR text", help="end its name with `.mlir`"))
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise Error(f"cannot save {path}: there is no folder {folder}")
    with _compiling:
        saved = printed(weights := WeightsOutput(path))
    with weights.staged() as write:
        write(path, lambda draft: draft.write_text(saved, encoding="utf-8"))


def _kernel(request: Request, threads: int) -> tuple[AnyKernel | Template, dict[str, str]]:
    """With the digest of each file that the program imports."""
    with _compiling:
        if request.mapping is None and _is_interpreted(request.target):
            from lamina import compiler

            return compiler.interpret(request)
        imports, content = _artifact(request)
        if isinstance(content, Template):
            return content, imports
        if isinstance(content, Graph):
            from lamina.runtime.graphs.loading import graph_kernel

            return graph_kernel(
                request, content, threads, lambda part: cast(AnyKernel, _kernel(part, threads)[0])
            ), imports
        if content.device_code or not content.signature.is_plain:
            try:
                return native_kernel(content, threads, request.target), imports
            except GroupTooLarge as refusal:
                # A kernel with many registers may allow smaller groups than its device does.
                if request.target.endswith(limit := f":work-items={refusal.work_items}"):
                    raise
                return _kernel(request._replace(target=names.or_default(request.target) + limit), threads)
        link, variant = functools.partial(_linked, content, _support_object()), request._replace(overlapping=True)
        return PlainKernel(content, threads, link, lambda: cast(PlainKernel, _kernel(variant, threads)[0])), imports


def _is_interpreted(target: str) -> bool:
    if target == "reference" or target.partition(":")[0] in ("cpu", "opencl") or not present.any_plugins():
        return target == "reference"
    from lamina import compiler

    return compiler.is_interpreted(target)


def _artifact(request: Request) -> Artifact:
    """A part goes by its own text, so every mapping that has it shares it."""
    source = (request.part.digest, request.target, request.overlapping) if request.part else request
    limits = [*map(_device_limits, (request.target, *map(mappings.device_of, (request.mapping or {}).values())))]
    key = cache.key_for(source, os.path.abspath(request.path), present.fingerprint(), limits)
    if stored := cache.read(key):
        artifact = Artifact.from_parts(stored)
        if all(_is_current(path, digest) for path, digest in artifact.imports.items()):
            return artifact
    from lamina import compiler

    artifact = compiler.build(request)
    cache.write(key, artifact.to_parts())
    return artifact


def _device_limits(target: str) -> Device | None:
    if not names.is_opencl(target):
        return None
    from lamina.runtime.opencl import devices

    return devices.limits_for(target)


def _is_current(path: str, digest: str) -> bool:
    with contextlib.suppress(Error):
        return cache.digest(_content(path, is_text=not digest.startswith(cache.FileDigest.PREFIX))) == digest
    return False


@functools.cache
def _support_object() -> bytes:
    """The object code of the thread pool, which all programs share."""
    key = cache.key_for("support")
    if not (parts := cache.read(key)):
        from lamina import compiler

        cache.write(key, parts := [memory.as_bytes(compiler.support_object())])
    return parts[0].tobytes()


def native_kernel(binary: Binary, threads: int, target: str = "cpu") -> Kernel:
    """Links the code at the first call, since loading LLVM takes longer than all the rest of a cached load."""
    support = _support_object()
    if binary.device_code:
        from lamina.runtime.opencl.executable import device_kernel

        return device_kernel(binary, names.or_default(target), functools.partial(_linked, binary, support))
    executable: Executable | None = None

    def plan(operands: Sequence[Any], extents: Extents) -> Plan:
        nonlocal executable
        if executable is None:
            code = _linked(binary, support)
            executable = Executable(binary.signature, binary.errors, code.address, code, threads, _copier(threads))
        return executable.plan(operands, extents)

    return Kernel(binary.signature, plan)


@functools.cache
def _copier(threads: int) -> Copier:
    return Copier(functools.partial(compile, threads=threads))


def _linked(binary: Binary, support: bytes, imports: Mapping[str, int] | None = None) -> Code:
    with _compiling:
        from lamina.runtime import native

        native.check_runnable(binary.target)
        return native.NativeCode(binary.code, support, binary.weights, imports)
