from xdsl.dialects.builtin import i32
from xdsl.interfaces import HasCanonicalizationPatternsInterface, HasFolderInterface
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def
from xdsl.pattern_rewriter import RewritePattern

from lamina.dialects.registry import context
from lamina.passes import ops
from lamina.passes.cleanup.canonicalize import CanonicalizePass
from lamina.text import parse_module, print_module


class AsSum(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        rewriter.replace(op, ops.create("arith.addi", [op.value, op.value], i32))


@irdl_op_definition
class TwiceOp(IRDLOperation, HasCanonicalizationPatternsInterface):
    name = "toy.twice"
    value, result = operand_def(i32), result_def(i32)

    @classmethod
    def get_canonicalization_patterns(cls):
        return (AsSum(),)


@irdl_op_definition
class SameOp(IRDLOperation, HasFolderInterface):
    name = "toy.same"
    value, result = operand_def(i32), result_def(i32)

    def fold(self):
        return (self.value,)


def test_an_ops_own_folder_and_patterns_work_together_with_the_rules():
    module = parse_module("func.func @f() -> i32 {\n%0 = arith.constant 21 : i32\nreturn %0 : i32\n}", "in.mlir")
    end = module.body.block.first_op.body.block.last_op
    for kind in (SameOp, TwiceOp):
        end.parent.insert_op_before(op := kind.create(operands=end.operands, result_types=[i32]), end)
        end.operands = op.results
    CanonicalizePass().apply(context(), module)
    assert print_module(module).splitlines()[2:4] == [
        "    %c42_i32 = arith.constant 42 : i32",
        "    return %c42_i32 : i32",
    ]
