"""Computes the small indices that many gathers share, or that are costly, ahead of them into a row."""

from collections import Counter
from collections.abc import Sequence

from lamina.analysis.algebra import replace
from lamina.analysis.cost import arithmetic
from lamina.analysis.expr import Expr, loads_in, terms_of
from lamina.analysis.keys import entries
from lamina.analysis.stages import Pipeline
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass

_MAX_ENTRIES = 256
_LEAST_GATHERS = 6
_LEAST_COST = 16  # in instructions, of an index into a table that is too large for registers


class StoreKeysPass(PipelinePass):
    """f[y, x, k(y, x)] -> f[y, x, key[y, x]].

    Each lane then loads its index, which is quicker than taking it out of a vector, and need not wait for `k`.
    """

    name = "image-store-keys"

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in sites(pipeline):
            if len(site.loops) > 1 and not site.number:
                site.transform(lambda exprs, site=site: _with_stored_keys(exprs, site))


def _with_stored_keys(roots: Sequence[Expr], site: Site) -> list[Expr]:
    indices = (i for read in loads_in(roots) for i in read.args if i.arrays)
    uses = Counter(term for i in indices for term in terms_of(i)[0] if term.arrays and term.op != "load")
    shared = (key for key, count in uses.items() if count >= _LEAST_GATHERS and entries(key) <= _MAX_ENTRIES)
    looked_up = (read.args[0] for read in loads_in(roots) if len(read.args) == 1 and read.args[0].arrays)
    costly = (key for key in looked_up if _MAX_ENTRIES < entries(key) <= 2**16 and arithmetic([key]) >= _LEAST_COST)
    keys = [key for key in (*shared, *costly) if key.free - site.rounds <= set(site.loops) and site.can_share(key)]
    return replace(roots, {key: site.outline(key, "key") for key in keys}) if keys else list(roots)
