"""One value for each extent of each memref in a function, so that equal extents are plainly equal."""

from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Block, Operation, SSAValue

from lamina.passes import ops
from lamina.passes.ops import Index, number_or_value
from lamina.passes.plain import reshaping
from lamina.passes.plain.code import Code, mixed, replace, shape_of
from lamina.signature import MAX_INDEX


class Extents:
    """Making one replaces the function's own `memref.dim` ops by these values."""

    def __init__(self, function: func.FuncOp) -> None:
        self._dims: dict[tuple[SSAValue, int], SSAValue] = {}
        for op in [op for op in function.walk() if op.name == "memref.dim"]:
            memref, axis = op.operands[0], number_or_value(op.operands[1])
            if isinstance(axis, int) and 0 <= axis < len(shape_of(memref)):
                extent = Code(op).index(self.of(memref, axis))
                extent.name_hint = extent.name_hint or op.results[0].name_hint
                replace(op, [extent])

    def of(self, memref: SSAValue, axis: int) -> Index:
        """A number, or a value that is defined wherever the memref is."""
        if (static := shape_of(memref)[axis]) != DYNAMIC_INDEX:
            return static
        owner = memref.owner
        match owner.name if isinstance(owner, Operation) else None:
            case "memref.alloc" | "memref.alloca":
                return mixed(shape_of(memref), ops.owner(memref).operands)[axis]
            case "memref.subview":
                return reshaping.window(ops.owner(memref))[1][reshaping.kept_axes(ops.owner(memref))[axis]]
            case "memref.cast":
                return self.of(ops.owner(memref).operands[0], axis)
            case _ if (memref, axis) not in self._dims:
                following = owner.first_op if isinstance(owner, Block) else owner.next_op
                assert following
                code = Code(following)
                self._dims[memref, axis] = code.make("memref.dim", [memref, code.index(axis)])
            case _:
                pass
        return self._dims[memref, axis]

    def all_of(self, memref: SSAValue) -> list[Index]:
        return [self.of(memref, axis) for axis in range(len(shape_of(memref)))]

    @staticmethod
    def is_extent(size: Index) -> bool:
        """Whether it is sure to be from 0 to `MAX_INDEX`."""
        if isinstance(size, int):
            return 0 <= size <= MAX_INDEX
        return isinstance(size.owner, Operation) and size.owner.name == "memref.dim"
