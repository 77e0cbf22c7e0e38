"""The ops of upstream MLIR that Lamina uses, under upstream's names and in its syntax.

Each is a subclass of xDSL's op of the same name, if there is one, except in `affine`, `gpu` and some of `llvm`.
Create any of them as `OPS[name].create(...)`. Flags and `operandSegmentSizes` of the common ones fill themselves in.
Their other properties are:

| Op | Operands | Properties |
| --- | --- | --- |
| `arith.cmpi`, `arith.cmpf` | lhs, rhs | `predicate`: `i64`, an index into `INTEGER_PREDICATES` or `FLOAT_PREDICATES` |
| float `arith` and `math` | | `fastmath`: `CONTRACT`, or absent |
| `affine.for` | lower's, upper's, initial values | `lowerBoundMap`, `upperBoundMap`; `step`: an `index` |
| `affine.load`, `affine.store` | (value,) memref, dims, symbols | `map` |
| `memref.global` | | `sym_name`, `type`, `initial_value`: a dense `tensor<NxT>`; `constant`: a `UnitAttr` |
| `memref.get_global` | | `name`: a `SymbolRefAttr` |
| `vector.shuffle` | v1, v2 | `mask`: `array<i64: ...>` |
| `vector.extract`, `.insert` | (value,) vector, (position) | `static_position`: `array<i64: N>`, or `DYNAMIC_INDEX` |
| `vector.gather` | memref, offset, indices, mask, pass-through | |
| `vector.scatter` | memref, offset, indices, mask, value | |
| `vector.maskedload` | memref, offset, mask, pass-through | |
| `vector.maskedstore` | memref, offset, mask, value | |
| `vector.reduction` | vector | `kind`: `combining_kind("add")` |
| `cf.assert` | condition | `msg` |
| `llvm.call_intrinsic` | arguments | `intrin`: a string |

xDSL's `*` refuses `d0 * s0`, and its `5 - d0` is wrong: build terms with `affine_expressions.combine`.
"""

from xdsl.dialects.builtin import Builtin
from xdsl.ir import Dialect, Operation

from lamina.dialects.upstream.affine import Affine
from lamina.dialects.upstream.arith import CONTRACT, Arith
from lamina.dialects.upstream.cf import Cf
from lamina.dialects.upstream.elementwise import FLOAT_PREDICATES, INTEGER_PREDICATES
from lamina.dialects.upstream.exact import ExactParser, ExactPrinter
from lamina.dialects.upstream.func import Func
from lamina.dialects.upstream.gpu import Gpu
from lamina.dialects.upstream.llvm import LLVM
from lamina.dialects.upstream.math import Math
from lamina.dialects.upstream.memref import MemRef
from lamina.dialects.upstream.scf import Scf
from lamina.dialects.upstream.ub import UB
from lamina.dialects.upstream.vector import Vector
from lamina.dialects.upstream.vector_products import combining_kind

DIALECTS: list[Dialect] = [Builtin, Func, Arith, Math, Scf, Cf, MemRef, Affine, Vector, UB, Gpu, LLVM]
OPS: dict[str, type[Operation]] = {op.name: op for dialect in DIALECTS for op in dialect.operations}

__all__ = [
    "CONTRACT",
    "DIALECTS",
    "FLOAT_PREDICATES",
    "INTEGER_PREDICATES",
    "OPS",
    "ExactParser",
    "ExactPrinter",
    "combining_kind",
]
