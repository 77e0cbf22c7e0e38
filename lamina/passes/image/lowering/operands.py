"""What a lowered function starts with: its arguments, and the globals that hold its tables and weights."""

from dataclasses import dataclass, field, replace
from typing import cast

from xdsl.dialects.builtin import (
    AnyDenseElement,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Block, SSAValue

from lamina.analysis.expr import Expr, symbol
from lamina.analysis.ranges import FULL, Range
from lamina.analysis.stages import Grid, Table, Weights
from lamina.dialects import blobs, facts
from lamina.passes import ops
from lamina.passes.image.lowering.buffers import Buffer, borrowed
from lamina.passes.image.lowering.loop_code import LoopCode
from lamina.scalars import BOOL, I64
from lamina.signature import Parameter


@dataclass
class Operands:
    module: ModuleOp
    block: Block
    code: LoopCode
    argument_facts: list[DictionaryAttr] = field(default_factory=list[DictionaryAttr])
    _globals: set[str] = field(default_factory=set[str])

    def _argument(self, label: str, type: Attribute, known: Range | None = None) -> SSAValue:
        value = self.block.insert_arg(type, len(self.block.args))
        ops.name_after(value, label)
        self.argument_facts.append(DictionaryAttr({facts.RANGE: facts.to_attribute(known[:2])} if known else {}))
        return value

    def scalar(self, scalar: Expr) -> None:
        known = scalar.range if scalar.type is I64 and scalar.range != FULL[I64] else None
        value = self._argument(scalar.data.label, i64 if scalar.type is BOOL else ops.TYPES[scalar.type], known)
        self.code.bind(scalar, self.code.widen(value, BOOL, scalar.range) if scalar.type is BOOL else value)

    def array(self, parameter: Parameter, array: Grid | None) -> None:
        strides = [symbol(f"{parameter.name}.stride", I64) for _ in range(parameter.strided_axes)]
        layout = borrowed(parameter.element, (array and array.extents) or (), strides)
        layout = layout if array else replace(layout, size=None)  # one that nothing reads may have any size
        buffer = Buffer(self._argument(parameter.name, layout.type), layout)
        for stride in strides:
            self.scalar(stride)
        if array:
            self.code.buffers[array] = buffer

    def table(self, table: Table | Weights) -> None:
        layout = borrowed(table.element, table.extents or (), ())
        name = f"weights.{table.blob}" if isinstance(table, Weights) else f"table.{len(self.module.body.block.ops)}"
        if name not in self._globals:
            properties = {"sym_name": StringAttr(name), "sym_visibility": StringAttr("private"), "constant": UnitAttr()}
            self.module.body.block.add_op(made := ops.create("memref.global", [], type=layout.type, **properties))
            self._globals.add(name)
            if isinstance(table, Weights):
                made.attributes[blobs.BLOB] = StringAttr(table.blob)
            else:
                tensor = TensorType(cast(AnyDenseElement, layout.type.element_type), layout.type.get_shape())
                made.properties["initial_value"] = DenseIntOrFPElementsAttr(tensor, BytesAttr(table.values.data.data))
        memref = self.code.add(ops.create("memref.get_global", [], layout.type, name=SymbolRefAttr(name))).results[0]
        self.code.buffers[table] = Buffer(memref, layout)
