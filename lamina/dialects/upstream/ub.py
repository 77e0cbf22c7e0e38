"""`ub`: undefined behavior."""

from xdsl.dialects import ub
from xdsl.ir import Dialect

from lamina.dialects.upstream.defining import described

PoisonOp = described(ub.PoisonOp, "A value that nothing may depend on.")
UnreachableOp = described(ub.UnreachableOp, "Ends a block that the program never gets to the end of.")
UB = Dialect("ub", [PoisonOp, UnreachableOp], list(ub.UB.attributes))
