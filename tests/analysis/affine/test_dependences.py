"""What the analysis makes of views, calls, allocations and other things that are not affine subscripts."""

import pytest

from lamina.analysis.affine import groups, relations
from lamina.analysis.affine.dependences import Analysis
from lamina.analysis.affine.distances import distances_of
from lamina.text import Document
from tests.analysis.affine.small_nests import loops_of

M = "memref<64xi32>"
VIEW = "memref<8xi32, strided<[1], offset: ?>>"


def first_loop(body, before="", others=""):
    module = Document(
        f"""func.func @f(%A: {M}, %B: {M}, %n: index, %c: i1, %v: i32) {{
          {before}
          affine.for %i = 0 to 8 {{
            {body}
          }}
          return
        }}
        memref.global @table : {M} = dense<0>
        {others}""",
        "nest.mlir",
        allow_unregistered=True,
    ).module
    return Analysis(module), loops_of(module)[0]


def carried(*arguments, **options):
    analysis, loop = first_loop(*arguments, **options)
    return analysis.carried_by(loop)


def shift(source, target, source_type=M, target_type=M):
    """A dependence at distance 1, if the two are the same."""
    return f"%x = affine.load {source}[%i] : {source_type}\naffine.store %x, {target}[%i + 1] : {target_type}"


def view(name, offset):
    return f"{name} = memref.subview %A[{offset}] [8] [1] : {M} to memref<8xi32, strided<[1], offset: {offset}>>\n"


def flat(columns):
    return f"affine.for %j = 0 to {columns} {{ affine.store %v, %A[%i * symbol(%n) + %j] : {M} }}"


def caller(*pairs):
    calls = "\n".join(f"func.call @f({pair}, %n, %c, %v) : ({M}, {M}, index, i1, i32) -> ()" for pair in pairs)
    return f"func.func @g(%P: {M}, %Q: {M}, %n: index, %c: i1, %v: i32) {{\n{TABLE}{calls}\nreturn }}\n"


TABLE = f"%T = memref.get_global @table : {M}\n"
INDEPENDENT = {
    "two arguments": [shift("%A", "%B")],
    "arguments that callers swap": [shift("%A", "%B"), "", caller("%P, %Q", "%Q, %P")],
    "an argument and a global": [shift("%A", "%T"), TABLE],
    "a buffer of each round's own": [f"%t = memref.alloc() : {M}\n{shift('%t', '%t')}\nmemref.dealloc %t : {M}"],
    "a subview beyond the rest": [shift("%A", "%V", M, "memref<8xi32, strided<[1], offset: 8>>"), view("%V", 8)],
    "a subview that moves by its size": [
        f"""%o = affine.apply affine_map<(i) -> (i * 8)>(%i)
        %V = memref.subview %A[%o] [8] [1] : {M} to {VIEW}
        affine.for %j = 0 to 8 {{ affine.store %v, %V[%j] : {VIEW} }}"""
    ],
    "arithmetic subscripts": [f"%k = arith.addi %i, %n : index\nmemref.store %v, %A[%k] : {M}"],
    "flattened rows": [flat("%n")],
    "vectors side by side": [
        f"%w = vector.broadcast %v : i32 to vector<4xi32>\naffine.vector_store %w, %A[%i * 4] : {M}, vector<4xi32>"
    ],
    "a call that only computes": [
        f"%x = func.call @twice(%v) : (i32) -> i32\naffine.store %x, %A[%i] : {M}",
        "",
        "func.func @twice(%x: i32) -> i32 { %y = arith.addi %x, %x : i32\nreturn %y : i32 }",
    ],
    "one round of a condition": [f"affine.if affine_set<(i) : (i - 3 == 0)>(%i) {{ affine.store %v, %A[0] : {M} }}"],
}
DEPENDENT = {
    "one buffer passed twice": [shift("%A", "%B"), "", caller("%P, %Q", "%P, %P")],
    "one buffer passed twice, further up": [
        shift("%A", "%B"),
        "",
        caller("%P, %Q") + caller("%P, %P").replace("@g", "@h").replace("@f", "@g"),
    ],
    "a global that is also passed": [shift("%A", "%T"), TABLE, caller("%T, %Q")],
    "a function whose address is taken": [
        shift("%A", "%B"),
        "",
        '"some.export"() {callee = @f} : () -> ()',
    ],
    "a global got twice": [shift("%T", "%U"), TABLE + TABLE.replace("%T", "%U")],
    "a cast": [shift("%A", "%V", M, "memref<?xi32>"), f"%V = memref.cast %A : {M} to memref<?xi32>"],
    "a subview": [shift("%A", "%V", M, "memref<8xi32, strided<[1], offset: 2>>"), view("%V", 2)],
    "a subview that moves too little": [
        f"%V = memref.subview %A[%i] [8] [1] : {M} to {VIEW}\n{shift('%V', '%A', VIEW)}".replace("%V[%i]", "%V[0]")
    ],
    "a reshaped view": [
        f"%x = affine.load %V[%i, 0] : memref<8x8xi32>\naffine.store %x, %A[%i] : {M}",
        f"%V = memref.expand_shape %A [[0, 1]] output_shape [8, 8] : {M} into memref<8x8xi32>",
    ],
    "a choice of buffers": [shift("%A", "%V"), f"%V = arith.select %c, %B, %A : {M}"],
    "buffers that a loop swaps": [
        shift("%A", "%R#1"),
        f"""%R:2 = scf.for %k = %n to %n step %n iter_args(%P = %A, %Q = %B) -> ({M}, {M}) {{
          scf.yield %Q, %P : {M}, {M}
        }}""",
    ],
    "a buffer from an unknown op": [shift("%A", "%V"), f'%V = "some.view"() : () -> {M}'],
    "a buffer of all rounds": [shift("%t", "%t"), f"%t = memref.alloca() : {M}"],
    "a subscript from data": [
        f"%x = affine.load %B[%i] : {M}\n%k = arith.index_cast %x : i32 to index\nmemref.store %v, %A[%k] : {M}"
    ],
    "a stride that may be 0": [f"affine.store %v, %A[%i * symbol(%n)] : {M}"],
    "flattened rows that overlap": [flat("affine_map<()[n] -> (n + 1)>()[%n]")],
    "vectors that overlap": [
        f"%w = vector.broadcast %v : i32 to vector<4xi32>\nvector.transfer_write %w, %A[%i] : vector<4xi32>, {M}"
    ],
    "an inner `scf.for`": [f"scf.for %k = %i to %n step %n {{ memref.store %v, %A[%k] : {M} }}"],
    "a copy": [f"memref.copy %A, %B : {M} to {M}"],
    "a call to unknown code": ["func.call @other() : () -> ()", "", "func.func private @other()"],
    "an unregistered op": ['"some.op"() : () -> ()'],
    "printing": ['"vector.print"(%v) : (i32) -> ()'],
}


@pytest.mark.parametrize("case", INDEPENDENT)
def test_independent_rounds(case):
    assert carried(*INDEPENDENT[case]) is None


@pytest.mark.parametrize("case", DEPENDENT)
def test_dependent_rounds(case):
    assert carried(*DEPENDENT[case]) is not None


def unrolled(copies):
    return "\n".join(
        f"%x{k} = affine.load %A[%i * {copies} + {k}] : {M}\naffine.store %x{k}, %A[%i * {copies} + {k}] : {M}"
        for k in range(copies)
    )


def test_an_unrolled_body_takes_a_question_for_each_shift():
    distances_of.cache_clear()
    assert carried(unrolled(100)) is None
    assert distances_of.cache_info().misses == 199


@pytest.mark.parametrize(("module", "limit"), [(relations, "_MAX_OPERATIONS"), (groups, "_MAX_RELATIONS")])
def test_past_a_limit_there_is_a_dependence(monkeypatch, request, module, limit):
    for cached in (distances_of, relations._parsed):
        cached.cache_clear()
        request.addfinalizer(cached.cache_clear)
    monkeypatch.setattr(module, limit, 2)
    assert carried(unrolled(3)) is not None
