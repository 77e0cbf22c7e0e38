"""The `hpvm` dialect: a program as a hierarchical dataflow graph. SSA values are its edges.

A pipeline's graph is a block of nodes and `repeat`s. The ops that only wire them up, such as arithmetic on sizes,
`image.shaped` and assertions, may stand between them; stages, updates and reductions are in the leaves.

An explicit graph is a plain function with nodes in it. Those work on memrefs, and may be replicated over grids.
"""

from xdsl.ir import Dialect

from lamina.dialects.hpvm.copies import CopyOp
from lamina.dialects.hpvm.instances import AllocOp, AtomicOp, BarrierOp, CountOp, IdOp, QueryOp
from lamina.dialects.hpvm.nodes import AXES, NodeOp, OutputOp, Port, across_port, nodes_around, nodes_in
from lamina.dialects.hpvm.repeats import NextOp, RepeatOp

__all__ = [
    "AXES",
    "AllocOp",
    "AtomicOp",
    "BarrierOp",
    "CopyOp",
    "CountOp",
    "Hpvm",
    "IdOp",
    "NextOp",
    "NodeOp",
    "OutputOp",
    "Port",
    "QueryOp",
    "RepeatOp",
    "across_port",
    "nodes_around",
    "nodes_in",
]

Hpvm = Dialect("hpvm", [NodeOp, OutputOp, IdOp, CountOp, AllocOp, BarrierOp, AtomicOp, RepeatOp, NextOp, CopyOp])
