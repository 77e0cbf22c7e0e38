"""A schedule that could change a result is refused, at the directive, with the reason and the legal choices."""

import pytest

import lamina
from tests.schedules.programs import emitted, source

# A program, a schedule whose last directive is at fault, and phrases of the diagnostic.
CASES = [
    ("blur", "out.split(z, a, b, 2)", "has no loop `z`|its loops are `y` and `x`"),
    ("blur", "out.split(x, xo, xi, 2).unroll(x)", "has been split"),
    ("blur", "out.split(x, y, xi, 2)", "two loops named `y`"),
    ("blur", "out.unroll(x)", "more than 256 rounds|`unroll(x, 8)`"),
    ("blur", "out.vectorize(x, 8).vectorize(y, 2)", "already has a vectorized loop"),
    ("blur", "out.parallel(y).fuse(x, y, t)", "fuse first"),
    ("blur", "out.reorder(x, x)", "twice"),
    ("blur", "out.gpu_blocks(x).gpu_threads(y)", "threads run inside blocks"),
    ("blur", "out.update(0).unroll(x, 2)", "has no `update(0)`"),
    ("blur", "out.compute_inline()", "it is a result"),
    ("blur", "out.store_in(heap)", "is a result"),
    ("blur", "bx.compute_inline().unroll(x, 2)", "is inlined, so it has no loops"),
    ("blur", "out.parallel(y)\nbx.compute_at(out, y).store_root()", "a race|store_at(out, y)"),
    ("blur", "bx.compute_at(out, y).store_at(out, x)", "in or around|store_root()"),
    ("blur", "bx.store_root().compute_at(out, y).fold_storage(y, 2)", "needs 3 values of `y`|fold to 3 or more"),
    ("blur", "bx.compute_root().fold_storage(y, 4)", "cannot be folded"),
    ("blur", "bx.compute_root().store_in(stack)", "too much for `stack`"),
    ("blur", "bx.reorder_storage(x, c)", "has no axis `c`"),
    ("blur", "bx.bound(y, 0, H)", "from -1 to H, which this bound may not cover"),
    ("blur", "out.split(x, xo, xi, 8).vectorize(xi)\nbx.compute_at(out, xi)", "lanes|compute_at(out, xo)"),
    ("blur", "bx.compute_inline()\nout.prefetch(bx, y)", "is not an input or another stored stage"),
    ("blur", "img.in(out)", "does not read `img` directly|is read by `bx`"),
    ("blur", "out.in()", "no stage reads `out`"),
    ("blur", "img.vectorize(x, 8)", "`img.in()`"),
    ("blur", "out.table.unroll(key)", "no rewrite made a stage `out.table`"),
    ("blur", "out.rfactor(x, u)", "no loop of an update or a generator"),
    ("chain", "shared.compute_at(out, y)", "`other` reads it outside that loop|compute_root()"),
    ("chain", "first.compute_at(shared, y)", "is not a stored stage that comes after"),
    ("histogram", "counts.update(0).parallel(y)", "may update the same element|`rfactor`"),
    ("histogram", "counts.update(0).distribute(y, a, b)", "may update the same element"),
    ("histogram", "counts.update(0).vectorize(x, 8)", "may update the same element"),
    ("histogram", "counts.compute_inline()", "it has updates"),
    ("histogram", "counts.update(0).fuse(x, y, t).rfactor(t, u)", "`fuse` made it"),
    ("histogram", "counts.update(0).rfactor(z, u)", "are `y` and `x`"),
    ("histogram", "counts.update(1).rfactor(y, u)", "its last is `update(0)`"),
    ("chain", "first.in(unused)", "nothing needs it"),
    ("scan", "down.update(0).parallel(y)", "reads an element of `down` that another round writes|choose `x`"),
    ("scan", "down.update(0).split(y, yo, yi, 4).reorder(yo, yi)", "cannot run in this order|`x` can go anywhere"),
    ("scan", "down.update(0).rfactor(y, u)", "do not just accumulate"),
    ("product", "out.parallel(k)", "`k` cannot be parallel|`rfactor`"),
    ("product", "out.unroll(k)", "not a constant|`unroll(k, 4)`"),
    ("product", "out.fuse(k, j, t)", "does not apply to a generator's loops"),
    ("window", "best.split(x, xo, xi, 4)", "`argmax` has one loop"),
    ("window", "best.reorder(y, x)", "no single accumulator"),
    ("window", "best.vectorize(x, 8)", "keep their order"),
    ("window", "best.rfactor(x, u)", "first best term"),
    ("floats", "wide.reorder(x, y)", "would lose accuracy"),
    ("floats", "bins.update(0).reorder(y, x)", "cannot run in this order"),
    ("lookup", "far.compute_root()", "nothing bounds the `i`|compute_inline()"),
    ("floats strict", "total.reorder(y, x)", "strict float arithmetic"),
    ("floats strict", "total.rfactor(y, u)", "strict float arithmetic"),
    ("floats strict", "bins.update(0).rfactor(y, u)", "strict float arithmetic"),
]


@pytest.mark.parametrize(("program", "lines", "phrases"), CASES)
def test_refusal(program, lines, phrases):
    with pytest.raises(lamina.Error) as caught:
        emitted(source(program.split()[0], lines), "affine", strict_fp=program.endswith("strict"))
    quoted, marks = str(caught.value).splitlines()[2:4]
    assert quoted[marks.index("^") : len(marks)] == quoted.rpartition(".")[2]
    assert [phrase for phrase in phrases.split("|") if phrase not in str(caught.value)] == [], caught.value


@pytest.mark.parametrize(
    ("stages", "directive", "cause"),
    [
        (60, "compute_at(f(j + 1), x)", "inside more than 48 loops"),
        (3, "compute_at(f(j + 1), y).bound(y, 0, 40).unroll(y)", "written out over"),
    ],
)
def test_nests_have_limits(stages, directive, cause):
    source = f"""pipeline p(a: f32[40, W]) -> (out: f32[40, W]) {{
      f(0)[y, x] = a[y, x]
      for j in range({stages}) {{ f(j + 1)[y, x] = f(j)[y, x] + 1 }}
      out[y, x] = f({stages})[y, x]
    }}
    schedule p for cpu {{ for j in range({stages}) {{ f(j).{directive} }} }}"""
    with pytest.raises(lamina.Error, match=cause):
        lamina.compile(source)
