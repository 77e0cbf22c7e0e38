"""Follows the addresses in a module at the `gpu` level, for all the threads of each launch at once.

Nothing is assumed of a cache: each load that a thread executes counts. Every loaded integer is taken to be 1.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from lamina.dialects import facts
from lamina.dialects.upstream import gpu, gpu_kernels
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.target import WARP

NEARBY_BYTES = 16  # the most that one thread takes of a row
BANKS = 32

_OPERATIONS = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "select": np.where,
    "shli": np.left_shift,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    **dict.fromkeys(("floordivsi", "divui", "divsi"), np.floor_divide),
    **dict.fromkeys(("remui", "remsi"), np.remainder),
    **dict.fromkeys(("shrsi", "shrui"), np.right_shift),
    **dict.fromkeys(("minsi", "minui"), np.minimum),
    **dict.fromkeys(("maxsi", "maxui"), np.maximum),
    **dict.fromkeys(("index_cast", "index_castui", "trunci", "extsi", "extui"), lambda value: value + 0),
}
_TESTS = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater}
_TESTS["ge"] = np.greater_equal
_ACCESSES = ("memref.load", "memref.store", "memref.atomic_rmw", "vector.load", "vector.store")


@dataclass
class Traffic:
    global_bytes: int = 0
    pairs: int = 0  # of neighbouring threads that make the same global access
    nearby_pairs: int = 0
    bank_conflicts: int = 1  # the most words of one bank that a warp asks for at once
    widest_load: int = 0  # from global memory, in bytes
    global_atomics: int = 0
    launches: list = field(default_factory=list)  # the threads in each
    longest_loop: int = 0

    @property
    def coalescing(self):
        return self.nearby_pairs / self.pairs


def traffic_of(module, **arguments):
    """`arguments` has a number for each size and stride."""
    name, found = facts.signature(module).name, Traffic()
    entry = next(op for op in module.ops if op.name == "func.func" and op.sym_name.data == name)
    kernels = {op.sym_name.data: op for op in module.walk() if isinstance(op, gpu_kernels.FuncOp)}
    values = {value: np.int64(arguments[value.name_hint]) for value in entry.args if value.name_hint in arguments}
    with np.errstate(all="ignore"):
        _Run(found, kernels, values).block(entry.body.block, np.True_)
    return found


@dataclass
class _Run:
    found: Traffic
    kernels: dict
    values: dict
    places: dict = field(default_factory=dict)

    def __getitem__(self, value):
        if value not in self.values:
            op = value.owner
            if (number := constant_of(value)) is not None:
                return np.int64(number)
            if op.name in ("gpu.thread_id", "gpu.block_id"):
                return self.places[op.name, str(op.dimension).rstrip(">")[-1]]
            if op.name in _ACCESSES:
                return np.int64(1)
            function = _TESTS[ops.predicate_of(op)[-2:]] if op.name == "arith.cmpi" else _OPERATIONS[op.name[6:]]
            self.values[value] = function(*(self[operand] for operand in op.operands))
        return self.values[value]

    def block(self, block, active):
        for op in block.ops:
            for result in op.results:
                self.values.pop(result, None)
            if isinstance(op, gpu.LaunchFuncOp):
                self.launch(op)
            elif op.name == "scf.for":
                self.loop(op, active)
            elif op.name == "scf.if" and not op.results:
                taken = self[op.operands[0]] != 0
                for region, lanes in zip(op.regions, (active & taken, active & ~taken), strict=True):
                    if region.blocks and lanes.any():
                        self.block(region.block, lanes)
            elif op.name in _ACCESSES:
                self.access(op, active)
            elif op.name.endswith(("gather", "scatter", "maskedload", "maskedstore")):
                assert gpu_kernels.space_of(op.operands[0]) != gpu_kernels.Space.GLOBAL

    def loop(self, op, active):
        counter, stop, step = (self[bound] for bound in op.operands[:3])
        rounds = 0
        while (running := active & (counter < stop)).any():
            self.values[op.body.block.args[0]] = counter
            self.block(op.body.block, running)
            counter, rounds = counter + step, rounds + 1
        self.found.longest_loop = max(self.found.longest_loop, rounds)

    def launch(self, op):
        kernel = self.kernels[op.kernel.nested_references.data[-1].data]
        grid, size = ([int(self[n]) for n in reversed(counts)] for counts in (op.grid, op.block_size))
        blocks, threads = (np.indices(counts).reshape(3, -1) for counts in (grid, size))
        places = {("gpu.block_id", axis): ids[:, None] for axis, ids in zip("zyx", blocks, strict=True)}
        places |= {("gpu.thread_id", axis): ids[None, :] for axis, ids in zip("zyx", threads, strict=True)}
        pairs = zip(kernel.parameters, op.arguments, strict=True)
        scalars = {own: self[given] for own, given in pairs if own.type.name in ("index", "integer_type")}
        self.found.launches.append(math.prod(grid + size))
        active = np.ones((math.prod(grid), math.prod(size)), bool)
        _Run(self.found, self.kernels, scalars, places).block(kernel.body.block, active)

    def access(self, op, active):
        memref, index = op.operands[-2:]
        value, space = (op.results or op.operands)[0], gpu_kernels.space_of(memref)
        if not self.places or space == gpu_kernels.Space.PRIVATE:
            return
        size = ops.bits_of(memref) // 8
        address, width = np.broadcast_to(self[index] * size, active.shape), size * (ops.lanes_of(value) or 1)
        if space == gpu_kernels.Space.WORKGROUP:
            words = np.unique(address[0, :WARP][active[0, :WARP]] // 4)
            self.found.bank_conflicts = max(self.found.bank_conflicts, np.bincount(words % BANKS, minlength=1).max())
            return
        is_atomic, both = op.name == "memref.atomic_rmw", active[:, 1:] & active[:, :-1]
        self.found.global_bytes += int(active.sum()) * width * (1 + is_atomic)
        self.found.global_atomics += int(active.sum()) * is_atomic
        self.found.widest_load = max(self.found.widest_load, width * op.name.endswith("load"))
        self.found.pairs += int(both.sum())
        self.found.nearby_pairs += int((both & (np.abs(np.diff(address)) <= NEARBY_BYTES)).sum())
