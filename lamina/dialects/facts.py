"""Facts that outlive a level. They are `lamina.*` attributes, which `mlir-opt` keeps."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation

from lamina.errors import Error
from lamina.signature import Signature
from lamina.target import Target

LEVELS = ("tensor", "image", "hpvm", "affine", "vector", "gpu", "llvm")  # `gpu` only for a target with a device
UNSCHEDULED = LEVELS[:3]  # the levels that say what each element is, and not yet when it is computed

# On the module.
LEVEL = "lamina.level"  # one of LEVELS
SIGNATURE = "lamina.signature"  # of the entry point, which is the function of that name
TARGET = "lamina.target"
STRICT_FP = "lamina.strict_fp"  # true: no reordering or fusing of float arithmetic
SCHEDULE = "lamina.schedule"  # see `directives.py`; a called function or its node holds its own
GPU_SCHEDULE = "lamina.gpu_schedule"  # the same for OpenCL devices, until `hpvm-merge-nodes` has chosen one of the two
SCHEDULES = {"cpu": SCHEDULE, "gpu": GPU_SCHEDULE}  # by the word after `for`
WRITTEN_SCHEDULE = "lamina.written_schedule"  # the user's directives, before any pass consumed or translated them
ERRORS = "lamina.errors"  # whole diagnostics: `image` ops give an index, and compiled code returns one plus the index
WEIGHTS = "lamina.weights"  # the path of the file of its weights, from the folder of its text
FORMAT = "lamina.format"  # the version of a saved program's text, and in its metadata that of a weights file
FINAL = "lamina.final"  # true: its stages are a kernel's, which were written with their schedule and need no rewrites
PROBES = "lamina.probes"  # what the readings of instrumented code mean
PLAIN = "lamina.plain"  # true: its functions are hand-written, and their memrefs have yet to be flattened
GRAPH = "lamina.graph"  # true: it is plain, and was written with nodes
OVERLAPPING = "lamina.overlapping"  # true: the entry point's memrefs may share memory, and have any strides
ALIASED = "lamina.aliased"  # true: two flat buffers in one function may be the same
PART = "lamina.part"  # true: it is a part of a mapped program, whose runtime passes it the sizes
TARGETS = "lamina.targets"  # the target of each device that has layers of a network

# On a network.
DEVICES = "lamina.devices"  # the device of each layer, by its label

# On a call, a stage or a launch.
DEVICE = "lamina.device"  # that of the node which it will be, or be in

# On a call.
NODE = "lamina.node"  # the name of its node

# On a launch.
LAYERS = "lamina.layers"  # the labels of the layers that its kernel computes

# On a loop.
PARALLEL = "lamina.parallel"  # true: its iterations are independent tasks for the thread pool
VECTORIZE = "lamina.vectorize"  # a number of lanes: its iterations are independent, and come in whole vectors
MASKED = "lamina.masked"  # with VECTORIZE, true: there may be any number, and they may take different paths
COUNTER = "lamina.counter"  # [least, greatest] of its counter, which its bounds alone may not show
OVERLAP = "lamina.overlap"  # true: instead, there are none or at least one vector's, and any may be repeated
ALIGN = "lamina.align"  # with OVERLAP, true: vectors other than the first and last start at multiples of their lanes
REDUCTION = (
    "lamina.reduction"  # with VECTORIZE: the `vector.reduction` kind of its one carried value, which starts neutral
)

GPU = "lamina.gpu"  # one of GPU_LOOPS: its iterations are independent, and shared out along that dimension
GPU_LOOPS = ("block.x", "block.y", "block.z", "thread.x", "thread.y", "thread.z", "threads")  # or all a block's threads
ROUNDS = "lamina.rounds"  # with GPU: how many iterations it has at most

# On the outermost loop of a kernel.
WORK_GROUP = "lamina.work_group"  # [x, y, z]: the threads in each block
KERNEL = "lamina.kernel"  # what to call it, which is the title of the definition that it computes

# On an allocation.
HEAP = "lamina.heap"  # true: never on the stack, however small
SHARED = "lamina.shared"  # true: it is in a launch, and one for all the threads of a block; false: one for each
CELL = "lamina.cell"  # true: each instance of a leaf has its own elements in it, beside its neighbours' along x
RETURNED = "lamina.returned"  # true: it comes from the C library, and the entry point's caller frees it

# On an atomic update.
EXCLUSIVE = "lamina.exclusive"  # true: no other thread uses its buffer

# On an `scf.if` without results.
SHORTCUT = "lamina.shortcut"  # true: its second branch does what its first does, and is right whatever the condition

# On a division of 1 by a square root.
INVERSE_ROOT = "lamina.inverse_root"  # true: it may be computed in another way, to within 2 ulp

# On a math function.
DOMAIN = "lamina.domain"  # [least, greatest, may be NaN] for each operand

# On an integer argument, or an op with one integer result; or on `image.shaped`, for each element of an argument.
RANGE = "lamina.range"  # [least, greatest]: the result's bits are those of a number in this range


def to_attribute(data: Any) -> Attribute:
    """The attribute that holds JSON-like data."""
    if isinstance(data, bool):
        return BoolAttr.from_bool(data)
    if isinstance(data, int):
        return IntegerAttr(data, i64)
    if isinstance(data, float):
        return FloatAttr(data, f64)
    if isinstance(data, str):
        return StringAttr(data)
    if isinstance(data, Mapping):
        return DictionaryAttr({key: to_attribute(value) for key, value in cast(Mapping[str, Any], data).items()})
    return ArrayAttr([to_attribute(item) for item in cast(Sequence[Any], data)])


def to_data(attribute: Attribute) -> Any:
    """The inverse of `to_attribute`."""
    if isinstance(attribute, IntegerAttr):
        number = cast(IntegerAttr, attribute)
        return bool(number.value.data) if number.type == i1 else number.value.data
    if isinstance(attribute, FloatAttr):
        return cast(FloatAttr, attribute).value.data
    if isinstance(attribute, StringAttr):
        return attribute.data
    if isinstance(attribute, DictionaryAttr):
        return {key: to_data(value) for key, value in attribute.data.items()}
    if isinstance(attribute, ArrayAttr):
        return [to_data(item) for item in cast(ArrayAttr[Attribute], attribute).data]
    raise Error(f"expected a number, string, list or dictionary in a `lamina.*` attribute, found {attribute}")


def get(op: Operation, name: str, default: Any = None) -> Any:
    return to_data(op.attributes[name]) if name in op.attributes else default


def put(op: Operation, name: str, data: Any) -> None:
    op.attributes[name] = to_attribute(data)


def _required(module: ModuleOp, name: str) -> Any:
    if name not in module.attributes:
        raise Error(f"the module has no `{name}` attribute; start from what `lamina compile --emit` prints")
    return get(module, name)


def signature(module: ModuleOp) -> Signature:
    return Signature.from_data(_required(module, SIGNATURE))


def target(module: ModuleOp) -> Target:
    return Target.from_data(_required(module, TARGET))


def set_target(module: ModuleOp, target: Target) -> None:
    put(module, TARGET, target.to_data())


# On a function's argument or result, under upstream's name.
NOALIAS = "llvm.noalias"  # a unit: nothing else that the function can reach is the same buffer
