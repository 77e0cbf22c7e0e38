"""What hand-written vector code computes, against NumPy."""

import numpy as np
import pytest

from lamina import Error
from lamina.backends import llvm
from lamina.runtime.native import host
from lamina.text import parse_module, print_module
from tests.backends.llvm.handwritten import Compiled, lowered

IS_X86 = host().triple.startswith("x86_64")
TARGETS = ["cpu", "cpu:x86-64" if IS_X86 else "cpu:generic"]
DTYPES = {"i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8", "f16": "f2", "f32": "f4", "f64": "f8"}
LANES = 7


def on_lanes(lines, source, result, a, b=None, target="cpu"):
    """Each of `lines` defines `%r` from the vectors `%a` and `%b`, of type `V`. Gives a row of results for each."""
    count, loaded, stored = len(a), f"vector<{LANES}x{source}>", f"vector<{LANES}x{result}>"
    steps = "".join(
        f"""{line.replace("%r", f"%r{k}").replace("V", loaded).replace("R", stored)}
            %row{k} = arith.constant {k * (count + LANES)} : index
            %at{k} = arith.addi %row{k}, %i : index
            vector.store %r{k}, %out[%at{k}] : memref<?x{result}>, {stored}
        """
        for k, line in enumerate(lines)
    )
    body = f"""%lanes = arith.constant {LANES} : index
        scf.for %i = %c0 to %n step %lanes {{
          %a = vector.load %xs[%i] : memref<?x{source}>, {loaded}
          %b = vector.load %ys[%i] : memref<?x{source}>, {loaded}
          {steps}
        }}"""
    inputs = [np.resize(np.asarray(each, DTYPES[source]), count + LANES) for each in (a, a if b is None else b)]
    out = np.zeros((len(lines), count + LANES), DTYPES[result])
    assert Compiled(body, target, xs=source, ys=source, out=result)(*inputs, out, n=count) is None
    return out[:, :count]


def assert_same_floats(found, expected):
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("target", TARGETS)
def test_integer_arithmetic(target):
    values = np.array([-32767, -300, -9, -8, -1, 1, 2, 7, 9, 255, 32767], np.int16)
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    ua, ub = a.view(np.uint16), b.view(np.uint16)
    expected = {
        "addi": a + b,
        "subi": a - b,
        "muli": a * b,
        "andi": a & b,
        "ori": a | b,
        "xori": a ^ b,
        "floordivsi": a // b,
        "divsi": np.trunc(a / b),
        "remsi": np.fmod(a, b),
        "divui": ua // ub,
        "remui": ua % ub,
        "minsi": np.minimum(a, b),
        "maxsi": np.maximum(a, b),
        "minui": np.minimum(ua, ub),
        "maxui": np.maximum(ua, ub),
    }
    cases = {f"%r = arith.{name} %a, %b : V": value for name, value in expected.items()}
    for k in (1, 8, 9, -9):
        cases[f"%r_k = arith.constant dense<{k}> : V\n%r = arith.floordivsi %a, %r_k : V"] = a // k
    for name, value in {"shli": a << 3, "shrsi": a >> 3, "shrui": ua >> 3}.items():
        cases[f"%r_k = arith.constant dense<3> : V\n%r = arith.{name} %a, %r_k : V"] = value
    cases["%r = math.absi %a : V"] = abs(a)
    cases["%r = math.ctpop %a : V"] = np.bitwise_count(ua)
    cases["%r_c = arith.cmpi ult, %a, %b : V\n%r = arith.select %r_c, %a, %b : vector<7xi1>, V"] = np.minimum(ua, ub)
    for (line, value), found in zip(cases.items(), on_lanes(list(cases), "i16", "i16", a, b, target), strict=True):
        np.testing.assert_array_equal(found, value.astype(np.int16), line)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("type", ["f32", "f64"])
def test_float_arithmetic(type, target):
    values = np.array([-np.inf, -2.5, -0.5, -0.0, 0.0, 1e-40, 0.5, 1.5, 7, 2.0**40, np.inf, np.nan], DTYPES[type])
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        cases = {
            "arith.addf %a, %b": a + b,
            "arith.subf %a, %b": a - b,
            "arith.mulf %a, %b fastmath<contract>": a * b,
            "arith.divf %a, %b": a / b,
            "arith.remf %a, %b": np.fmod(a, b),
            "arith.negf %a": -a,
            "math.floor %a": np.floor(a),
            "math.ceil %a": np.ceil(a),
            "math.roundeven %a": np.rint(a),
            "math.absf %a": abs(a),
            "math.sqrt %a": np.sqrt(a),
            "math.copysign %a, %b": np.copysign(a, b),
        }
    lines = [f"%r = {case} : V" for case in cases]
    for found, expected in zip(on_lanes(lines, type, type, a, b, target), cases.values(), strict=True):
        assert_same_floats(found, expected)


@pytest.mark.parametrize("target", TARGETS)
def test_fma_rounds_once(target):
    found = on_lanes(["%r = math.fma %a, %a, %b : V"], "f32", "f32", [1 + 2**-12], [-(1 + 2**-11)], target)
    assert found == 2**-24


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("wide", ["f32", "f64"])
def test_every_f16_and_the_numbers_between(wide, target):
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        exact = halves.astype(DTYPES[wide])
        ties = np.concatenate([(exact[1:] + exact[:-1]) / 2, [65520, -65520, 1e30, 1e-30]]).astype(DTYPES[wide])
        between = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, ties * 2)])
        rounded = between.astype(np.float16)
    assert_same_floats(on_lanes(["%r = arith.extf %a : V to R"], "f16", wide, halves, target=target)[0], exact)
    assert_same_floats(on_lanes(["%r = arith.truncf %a : V to R"], wide, "f16", between, target=target)[0], rounded)


@pytest.mark.parametrize(
    ("type", "bits"),
    [
        ("f16", [0x8000, 0x0001, 0xFC00, 0x7E01]),
        ("f32", [0x80000000, 0x00000001, 0xFF800000, 0x7FC00001, 0x3DCCCCCD, 0x7F7FFFFF]),
        ("f64", [1 << 63, 1, 0xFFF << 52, 0x7FF8 << 48 | 1, 0x3FB999999999999A]),
    ],
)
def test_float_constants_keep_their_bits(type, bits):
    vector, listed = f"vector<{len(bits)}x{type}>", ", ".join(map(hex, bits))
    body = f"""%v = arith.constant dense<[{listed}]> : {vector}
        vector.store %v, %out[%c0] : memref<?x{type}>, {vector}
        %s = arith.constant {hex(bits[0])} : {type}
        %zero = arith.constant 0.0 : {type}
        memref.store %s, %out[%n] : memref<?x{type}>
        %last = arith.addi %n, %c1 : index
        memref.store %zero, %out[%last] : memref<?x{type}>"""
    out = np.ones(len(bits) + 2, DTYPES[type])
    Compiled(body, out=type)(out, n=len(bits))
    assert out.view(f"u{out.itemsize}").tolist() == [*bits, bits[0], 0]


@pytest.mark.parametrize("target", TARGETS)
def test_moving_lanes(target):
    lines = {
        "%r_s = vector.shuffle %b, %b [6, 5] : V, V\n"
        "%r = vector.shuffle %r_s, %a [0, 2, 1, 8, 8, 3, 0] : vector<2xi32>, V": [26, 10, 25, 16, 16, 11, 26],
        "%r_s = vector.step : vector<7xindex>\n%r = arith.index_cast %r_s : vector<7xindex> to V": list(range(7)),
        "%r_x = vector.extract %a[%c1] : i32 from V\n%r = vector.broadcast %r_x : i32 to V": [11] * 7,
        "%r_x = vector.reduction <add>, %a : V into i32\n%r = vector.insert %r_x, %b [2] : i32 into V": [
            20,
            21,
            91,
            23,
            24,
            25,
            26,
        ],
        "%r_m = arith.constant dense<[true, true, false, true, false, false, true]> : vector<7xi1>\n"
        "%r_i = arith.constant dense<[-1, 5, 999999999, 0, 0, 0, 2]> : V\n"
        "%r = vector.gather %xs[%c1] [%r_i], %r_m, %b : memref<?xi32>, V, vector<7xi1>, V into V": (
            [10, 16, 22, 11, 24, 25, 13]
        ),
        "%r_m = arith.constant dense<[false, true, true, false, false, false, false]> : vector<7xi1>\n"
        "vector.maskedstore %out[%n], %r_m, %a : memref<?xi32>, vector<7xi1>, V\n"
        "%r = vector.maskedload %out[%n], %r_m, %b : memref<?xi32>, vector<7xi1>, V into V": (
            [20, 11, 12, 23, 24, 25, 26]
        ),
    }
    assert on_lanes(list(lines), "i32", "i32", range(10, 17), range(20, 27), target).tolist() == list(lines.values())


def test_a_float_sum_is_a_fixed_tree():
    a = np.random.default_rng(0).normal(size=LANES).astype(np.float32) * np.float32(10) ** np.arange(LANES, dtype="f4")
    line = "%r_x = vector.reduction <add>, %a : V into f32\n%r = vector.broadcast %r_x : f32 to V"
    pairs = a[:3] + a[3:6]
    assert on_lanes([line], "f32", "f32", a)[0, 0] == pairs[0] + pairs[1] + a[6] + pairs[2]


@pytest.mark.parametrize(
    ("subscript", "expected"),
    [
        ("%i mod 3", lambda i: i % 3),
        ("%i mod 4", lambda i: i % 4),
        ("%i floordiv 3", lambda i: i // 3),
        ("%i ceildiv 4", lambda i: -(-i // 4)),
        ("5 - %i * symbol(%n)", lambda i: 5 - i * 5),
        ("%i mod symbol(%n) + %i floordiv symbol(%n)", lambda i: i % 5 + i // 5),
    ],
)
def test_affine_subscripts_below_zero(subscript, expected):
    body = f"""affine.for %i = max affine_map<()[s0] -> (-9, -s0 * 3)>()[%n] to %n {{
          %v = affine.load %numbers[{subscript}] : memref<?xi64>
          affine.store %v, %out[%i + 9] : memref<?xi64>
        }}"""
    numbers, out = np.arange(-100, 100), np.zeros(14, np.int64)
    Compiled(body, numbers="i64", out="i64")(numbers[100:], out, n=5)
    assert out.tolist() == [expected(i) for i in range(-9, 5)]


def test_calls_tables_and_names_of_the_c_library():
    table = np.arange(1000, dtype=np.int16) * 3
    beside = f"""
        memref.global "private" constant @free : memref<1000xi16> = dense<"0x{table.tobytes().hex()}">
        func.func private @"look \\"up\\""(%i: index) -> (i16, i16) {{
          %limit = arith.constant 1000 : index
          %ok = arith.cmpi ult, %i, %limit : index
          cf.assert %ok, "outside: é"
          %table = memref.get_global @free : memref<1000xi16>
          %v = memref.load %table[%i] : memref<1000xi16>
          %w = arith.addi %v, %v : i16
          func.return %v, %w : i16, i16
        }}"""
    body = """%v, %w = func.call @"look \\"up\\""(%n) : (index) -> (i16, i16)
        memref.store %v, %out[%c0] : memref<?xi16>
        memref.store %w, %out[%c1] : memref<?xi16>"""
    look_up, out = Compiled(body, beside=beside, name="malloc", out="i16"), np.zeros(2, np.int16)
    assert look_up(out, n=999) is None and out.tolist() == [2997, 5994]
    assert look_up(out, n=1000) == "outside: é"


ADD_BYTES = """%v = vector.load %a[%c0] : memref<?xi8>, vector<64xi8>
    %w = arith.addi %v, %v : vector<64xi8>
    vector.store %w, %a[%n] : memref<?xi8>, vector<64xi8>"""


def test_vectors_are_as_wide_as_the_target_allows():
    assert "v0.16b" in llvm.assembly(lowered(ADD_BYTES, "aarch64-linux-gnu", a="i8"))
    if IS_X86:
        assert "%zmm0" in llvm.assembly(lowered(ADD_BYTES, "cpu:skylake-avx512", a="i8"))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("llvm.call @lamina.f(", "llvm.call @nowhere(", "does not reference a valid function"),
        ('cpu = "generic"', 'cpu = "abacus"', "unknown CPU `abacus`"),
        ('features = "', 'features = "telepathy ', "unknown features .* telepathy"),
        ("llvm.return", 'llvm.call_intrinsic "llvm.x86.avx.vzeroupper"() : () -> ()\nllvm.return', "no instruction"),
        ("llvm.return", 'llvm.call_intrinsic "llvm.aarch64.isb"() : () -> ()\nllvm.return', "no instruction"),
        ("llvm.return", 'llvm.call_intrinsic "llvm.smin"() : () -> ()\nllvm.return', "LLVM rejects"),
        ("llvm.return", "%stray = arith.constant 1 : i32\nllvm.return", "`arith.constant` is not supported"),
    ],
)
def test_badly_edited_text_is_an_error(old, new, complaint, capfd):
    text = print_module(lowered(ADD_BYTES, "x86_64-linux-gnu", a="i8"))
    assert old in text
    with pytest.raises(Error, match=complaint):
        llvm.object_code(parse_module(text.replace(old, new), "edited.mlir"))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("type", DTYPES)
def test_masked_lanes_touch_no_memory(type, target):
    """The lanes that are masked off gather from far outside any array."""
    memref, vector, mask, indices = f"memref<?x{type}>", f"vector<32x{type}>", "vector<32xi1>", "vector<32xindex>"
    body = f"""%lanes = vector.step : {indices}
        %limit = vector.broadcast %n : index to {indices}
        %mask = arith.cmpi slt, %lanes, %limit : {indices}
        %far = arith.constant dense<{1 << 50}> : {indices}
        %back = arith.subi %limit, %lanes : {indices}
        %at = arith.select %mask, %back, %far : {mask}, {indices}
        %old = vector.load %out[%c0] : {memref}, {vector}
        scf.for %i = %c0 to %c1 step %c1 {{
          %v = vector.maskedload %a[%c0], %mask, %old : {memref}, {mask}, {vector} into {vector}
          %g = vector.gather %a[%c0] [%at], %mask, %old : {memref}, {indices}, {mask}, {vector} into {vector}
          vector.store %g, %out[%c0] : {memref}, {vector}
          vector.maskedstore %out[%n], %mask, %v : {memref}, {mask}, {vector}
        }} {{lamina.parallel = true}}"""
    a, out = np.arange(6).astype(DTYPES[type]), np.full(32, 9, DTYPES[type])
    Compiled(body, target, a=type, out=type)(a, out, n=5)
    assert out.tolist() == [5, 4, 3, 2, 1, 0, 1, 2, 3, 4] + [9] * 22


@pytest.mark.parametrize("lanes", [3, 8, 32])
@pytest.mark.parametrize("type", ["i8", "i16", "f32", "i64"])
def test_neighbouring_scatters_leave_gaps_alone_and_come_before_a_load(type, lanes):
    memref, vector, indices, mask = f"memref<?x{type}>", *(f"vector<{lanes}x{t}>" for t in (type, "i32", "i1"))
    starts, offsets = [24 * lane for lane in reversed(range(lanes))], [*range(19), 21, 1]
    body = f"%at = arith.constant dense<{starts}> : {indices}\n%on = arith.constant dense<true> : {mask}"
    for k, offset in enumerate(offsets):
        source = "%out" if k == len(offsets) - 1 else "%a"
        body += f"""
            %to{k} = arith.constant {offset} : index
            %v{k} = vector.load {source}[%to{k}] : {memref}, {vector}
            vector.scatter %out[%to{k}] [%at], %on, %v{k} : {memref}, {indices}, {mask}, {vector}"""
    a, out = np.arange(64).astype(DTYPES[type]), np.full(24 * lanes, 99, DTYPES[type])
    wanted = out.copy()
    for k, offset in enumerate(offsets):
        wanted[np.add(starts, offset)] = (wanted if k == len(offsets) - 1 else a)[offset : offset + lanes].copy()
    Compiled(body, a=type, out=type)(a, out)
    np.testing.assert_array_equal(out, wanted)
