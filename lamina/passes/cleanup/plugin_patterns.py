"""Simplifies the ops of plugins by the folders and patterns that xDSL lets an op declare."""

from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait, HasFolder
from xdsl.transforms.canonicalize import CanonicalizationRewritePattern

from lamina.dialects.traits import has_trait
from lamina.dialects.upstream import OPS


@cache
def has_patterns(kind: type[Operation]) -> bool:
    """Those that an upstream op inherits from xDSL do not count, since some of them are wrong."""
    return kind.name not in OPS and (has_trait(kind, HasFolder) or has_trait(kind, HasCanonicalizationPatternsTrait))


class _OwnPatterns(RewritePattern):
    def __init__(self, context: Context) -> None:
        self._patterns = GreedyRewritePatternApplier([CanonicalizationRewritePattern()], context, folding_enabled=True)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if has_patterns(type(op)):
            self._patterns.match_and_rewrite(op, rewriter)


def apply_patterns(context: Context, module: ModuleOp) -> bool:
    """Gives whether anything changed."""
    return PatternRewriteWalker(_OwnPatterns(context)).rewrite_module(module)
