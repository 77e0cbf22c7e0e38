"""The example programs in Halide, each with a hand schedule.

Halide lists axes innermost first, so `img[y, x, c]` in a .lam file is `img[c, x, y]` here. A program that treats all
channels alike declares two axes, and the harness hands it interleaved rows. The schedules take images no smaller than
the harness's smallest.
"""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from operator import add

import halide as hl
from halide import f32, f64, i16, i32, i64, u8, u16, u32

from harness import HALIDE_TARGET, HalideProgram

U8, U16, I16, F32 = hl.UInt(8), hl.UInt(16), hl.Int(16), hl.Float(32)
BYTES, SHORTS, FLOATS = (HALIDE_TARGET.natural_vector_size(element) for element in (U8, U16, F32))
GUARD, ROUND_UP = hl.TailStrategy.GuardWithIf, hl.TailStrategy.RoundUp
NEAR = (-1, 0, 1)
CHAIN_TILE = (320, 160)

x, y, z, c, k, xo, xi, yo, yi = map(hl.Var, ("x", "y", "z", "c", "k", "xo", "xi", "yo", "yi"))
clamped = hl.BoundaryConditions.repeat_edge
mirrored = hl.BoundaryConditions.mirror_interior


def _stage(value: hl.Expr, *axes: hl.Var) -> hl.Func:
    """A pure stage over the given axes, or over x and y."""
    stage = hl.Func()
    stage[axes or (x, y)] = value
    return stage


def _scalar(value: hl.Expr) -> hl.Func:
    stage = hl.Func()
    stage[()] = value
    return stage


def _total(terms: Iterable[hl.Expr]) -> hl.Expr:
    return reduce(add, terms)


def _lerp(a: hl.Expr, b: hl.Expr, t: hl.Expr | float) -> hl.Expr:
    return a + (b - a) * t


def _binomial(tap: Callable[[int], hl.Expr]) -> hl.Expr:
    return tap(-2) + tap(2) + 4 * (tap(-1) + tap(1)) + 6 * tap(0)


def _to_byte(value: hl.Expr) -> hl.Expr:
    return hl.saturating_cast(U8, i32(hl.round(hl.clamp(value, 0.0, 255.0))))


def _strips(out: hl.Func, rows: int, lanes: int) -> hl.Func:
    """Parallel strips `yo` of rows `yi`, in vectors along x.

    Without `never_partition`, the first and last strips would handle the border at every x.
    """
    return out.split(y, yo, yi, rows).never_partition([yo, yi]).parallel(yo).vectorize(x, lanes)


def _slide(out: hl.Func, lanes: int, *stages: hl.Func) -> None:
    """Keeps a window of each stage's rows that moves down a strip of `out`."""
    for stage in stages:
        stage.store_at(out, yo).compute_at(out, yi).never_partition([y]).vectorize(x, lanes, ROUND_UP)


def _per_row(out: hl.Func, lanes: int, *stages: hl.Func) -> None:
    """Computes each stage for one row of `out` at a time."""
    for stage in stages:
        stage.hoist_storage(out, yo).compute_at(out, yi).never_partition([y]).vectorize(x, lanes, ROUND_UP)


def _per_strip(counts: hl.Func, pixels: hl.RDom, rows: int) -> hl.Func:
    """Splits a histogram along k into parallel partial ones, one for each strip `yo`, and returns those."""
    strip = hl.RVar("strip")
    partial = counts.compute_root().update().split(pixels.y, strip, pixels.y, rows, GUARD).rfactor(strip, yo)
    partial.compute_root().vectorize(k, FLOATS).update().parallel(yo)
    counts.vectorize(k, FLOATS).update().reorder(k, strip).vectorize(k, FLOATS)
    return partial


def _pixels(img: hl.ImageParam) -> hl.RDom:
    """Every pixel of an image whose last two axes are x and y."""
    return hl.RDom([(0, img.dim(img.dimensions() + axis).extent()) for axis in (-2, -1)])


def gray() -> HalideProgram:
    img = hl.ImageParam(U8, 3)
    out = _stage(u8(_total(weight * u16(img[i, x, y]) for i, weight in enumerate((77, 150, 29))) >> 8))

    def schedule() -> None:
        _strips(out, 32, BYTES)

    return HalideProgram([img], out, schedule)


def gamma() -> HalideProgram:
    img, power = hl.ImageParam(U8, 2), hl.Param(F32)
    curve = _stage(_to_byte(255 * hl.pow(f32(k) / 255, power)), k)
    out = _stage(curve[img[x, y]])

    def schedule() -> None:
        curve.compute_root().vectorize(k, FLOATS)
        out.split(y, yo, yi, 32).parallel(yo).unroll(x, 8)

    return HalideProgram([img, power], out, schedule, {"curve": curve})


def blur() -> HalideProgram:
    img = hl.ImageParam(U16, 2)
    padded = clamped(img)

    def mean(tap: Callable[[int], hl.Expr]) -> hl.Expr:
        # Exact for sums below 2**18, and faster than a 32-bit integer division.
        return u16(i32(f32(_total(i32(tap(d)) for d in NEAR)) * f32(1 / 3)))

    across = _stage(mean(lambda d: padded[x + d, y]))
    out = _stage(mean(lambda d: across[x, y + d]))

    def schedule() -> None:
        _slide(_strips(out, 64, SHORTS), SHORTS, across)

    return HalideProgram([img], out, schedule, {"across": across})


def box() -> HalideProgram:
    img = hl.ImageParam(U8, 2)
    padded = hl.BoundaryConditions.constant_exterior(img, 0)
    across = _stage(_total(u16(padded[x + 3 * d, y]) for d in NEAR))
    out = _stage(u8(_total(across[x, y + d] for d in NEAR) // 9))

    def schedule() -> None:
        _slide(_strips(out, 64, BYTES), SHORTS, across)

    return HalideProgram([img], out, schedule, {"across": across})


def histogram() -> HalideProgram:
    img = hl.ImageParam(U8, 3)
    r = _pixels(img)
    counts = _stage(i32(0), k, c)
    counts[img[c, r.x, r.y], c] += 1
    out = _stage(counts[k, c], k, c)

    def schedule() -> None:
        partial = _per_strip(counts, r, 64)
        partial.update().reorder(c, r.x, r.y, yo).unroll(c)
        out.vectorize(k, FLOATS)

    return HalideProgram([img], out, schedule, {"counts": counts, "r": r})


def equalize() -> HalideProgram:
    img = hl.ImageParam(U8, 2)
    r, level = _pixels(img), hl.RDom([(1, 255)])
    counts = _stage(i32(0), k)
    counts[img[r.x, r.y]] += 1
    below = _stage(counts[k], k)
    below[level.x] += below[level.x - 1]
    curve = _stage(u8(i64(below[k]) * 255 // (i64(img.width()) * img.height())), k)
    out = _stage(curve[img[x, y]])

    def schedule() -> None:
        # Neighbouring pixels, which are often equal, count in different tables.
        strip, lane = hl.RVar("strip"), hl.RVar("lane")
        counts.compute_root().update().split(r.y, strip, r.y, 64, GUARD).split(r.x, r.x, lane, 4, GUARD)
        partial = counts.update().rfactor([(lane, xi), (strip, yo)])
        partial.compute_root().vectorize(k, FLOATS).update().reorder(xi, r.x, r.y, yo).unroll(xi).parallel(yo)
        below.compute_root()
        curve.compute_root()
        out.split(y, yo, yi, 32).parallel(yo).unroll(x, 8)

    return HalideProgram([img], out, schedule, {"counts": counts, "r": r, "below": below, "curve": curve})


def _sin(angle: hl.Expr) -> hl.Expr:
    """A sine that vectorizes, for angles up to some thousands. `hl.sin` is scalar and `hl.fast_sin` too coarse."""
    turns = hl.round(angle * f32(1 / math.pi))
    rest = hl.strict_float(angle - turns * f32(3.140625) - turns * f32(math.pi - 3.140625))
    series = reduce(
        lambda tail, n: tail * (rest * rest) + f32((-1) ** n / math.factorial(2 * n + 1)),
        range(4, 0, -1),
        f32(-1 / math.factorial(11)),
    )
    value = rest + rest * (rest * rest) * series
    return hl.select(i32(turns) % 2 == 0, value, -value)


def waves() -> HalideProgram:
    phase = hl.ImageParam(F32, 2)
    wave = _stage(_sin(clamped(phase)[x, y]))
    out = _stage(wave[x, y - 1] + wave[x - 1, y] + wave[x + 1, y] + wave[x, y + 1])

    def schedule() -> None:
        _slide(_strips(out, 64, FLOATS), FLOATS, wave)

    return HalideProgram([phase], out, schedule, {"wave": wave})


def unsharp() -> HalideProgram:
    img, amount = hl.ImageParam(U8, 3), hl.Param(F32)
    bell = [math.exp(-d * d / (2 * 1.5**2)) for d in range(4)]
    weight = [f32(value / (2 * sum(bell) - 1)) for value in bell]

    def gaussian(tap: Callable[[int], hl.Expr]) -> hl.Expr:
        return _total([weight[0] * tap(0), *(weight[d] * (tap(-d) + tap(d)) for d in range(1, 4))])

    row = hl.clamp(y, 0, img.dim(2).extent() - 1)
    luma = _stage(_total(f32(share) * img[i, x, row] for i, share in enumerate((0.299, 0.587, 0.114))))
    down = _stage(gaussian(lambda d: luma[x, y + d]))
    padded = clamped(down, [(0, img.dim(1).extent())])
    soft = gaussian(lambda d: padded[x + d, y])
    gain = _stage(1 + amount * (luma[x, y] - soft) / (luma[x, y] + 1))
    out = _stage(_to_byte(gain[x, y] * img[c, x, y]), c, x, y)

    def schedule() -> None:
        _strips(out, 64, BYTES).unroll(c)
        luma.store_at(out, yo).compute_at(out, yi).vectorize(x, BYTES)
        down.hoist_storage(out, yo).compute_at(out, yi).vectorize(x, FLOATS)
        gain.hoist_storage(out, yo).compute_at(out, yi).vectorize(x, FLOATS)

    return HalideProgram([img, amount], out, schedule, {"luma": luma, "down": down, "gain": gain})


def harris() -> HalideProgram:
    img, bias = hl.ImageParam(F32, 2), hl.Param(F32)
    padded = _stage(mirrored(img)[x, y])
    gx = _stage(_total((2 - abs(d)) * (padded[x + 1, y + d] - padded[x - 1, y + d]) for d in NEAR) / 12)
    gy = _stage(_total((2 - abs(d)) * (padded[x + d, y + 1] - padded[x + d, y - 1]) for d in NEAR) / 12)
    xx, yy, xy = (
        _total(a[x + i, y + j] * b[x + i, y + j] for i in NEAR for j in NEAR) for a, b in ((gx, gx), (gy, gy), (gx, gy))
    )
    out = _stage(xx * yy - xy * xy - bias * (xx + yy) * (xx + yy))

    def schedule() -> None:
        _slide(_strips(out, 64, FLOATS), FLOATS, padded, gx, gy)
        gy.compute_with(gx, x)

    return HalideProgram([img, bias], out, schedule, {"gx": gx, "gy": gy})


def edges() -> HalideProgram:
    frame = hl.ImageParam(U8, 2)
    bounds, r = [(0, frame.width()), (0, frame.height())], _pixels(frame)
    padded = clamped(frame)
    down = _stage(_binomial(lambda d: u16(padded[x, y + d])))
    blurred = _stage(u8((_binomial(lambda d: down[x + d, y]) + 128) >> 8))
    smooth = _stage(clamped(blurred, bounds)[x, y])

    def extreme(pick: Callable[..., hl.Expr], stage: hl.Func) -> hl.Expr:
        return pick(*(stage[x + i, y + j] for i in NEAR for j in NEAR))

    # Only the Laplacian's sign matters.
    rising = _stage(u8(extreme(hl.max, smooth) - smooth[x, y] > smooth[x, y] - extreme(hl.min, smooth)))
    signs = clamped(rising, bounds)
    crossing = extreme(hl.max, signs) != extreme(hl.min, signs)
    gx = _total((2 - abs(d)) * (i16(smooth[x + 1, y + d]) - i16(smooth[x - 1, y + d])) for d in NEAR)
    gy = _total((2 - abs(d)) * (i16(smooth[x + d, y + 1]) - i16(smooth[x + d, y - 1])) for d in NEAR)
    slope = _stage(hl.abs(gx) + hl.abs(gy))
    peak = _scalar(u16(0))
    peak[()] = hl.max(peak[()], slope[r.x, r.y])
    out = _stage(hl.select(crossing & (10 * slope[x, y] > peak[()]), u8(255), u8(0)))

    def schedule() -> None:
        _strips(smooth.compute_root(), 32, BYTES)
        _per_row(smooth, BYTES, down, blurred)
        strip, lane = hl.RVar("strip"), hl.RVar("lane")
        peak.compute_root().update().split(r.y, strip, r.y, 32, GUARD).split(r.x, r.x, lane, SHORTS, GUARD)
        partial = peak.update().rfactor([(lane, xi), (strip, yo)])
        partial.compute_root().vectorize(xi).update().reorder(xi, r.x, r.y, yo).vectorize(xi).parallel(yo)
        _strips(out, 64, BYTES)
        rising.compute_at(out, yo).vectorize(x, BYTES)

    return HalideProgram(
        [frame], out, schedule, {"down": down, "blurred": blurred, "peak": peak, "r": r, "rising": rising}
    )


def camera() -> HalideProgram:
    raw, matrix, power = hl.ImageParam(U16, 2), hl.ImageParam(I16, 2), hl.Param(F32)
    padded = _stage(mirrored(raw)[x, y])
    around = hl.max(padded[x, y - 2], padded[x, y + 2], padded[x - 2, y], padded[x + 2, y])
    clean = _stage(hl.min(padded[x, y], around, u16(1023)))

    def mean(a: hl.Expr, b: hl.Expr) -> hl.Expr:
        return u16((u32(a) + b + 1) >> 1)

    def by_site(at_red: hl.Expr, beside_red: hl.Expr, below_red: hl.Expr, at_blue: hl.Expr) -> hl.Expr:
        even = x % 2 == 0
        return i16(hl.select(y % 2 == 0, hl.select(even, at_red, beside_red), hl.select(even, below_red, at_blue)))

    beside = _stage(mean(clean[x - 1, y], clean[x + 1, y]))
    own, sides = hl.Expr(clean[x, y]), hl.Expr(beside[x, y])
    above, corners = (mean(stage[x, y - 1], stage[x, y + 1]) for stage in (clean, beside))
    flatter = hl.absd(clean[x - 1, y], clean[x + 1, y]) < hl.absd(clean[x, y - 1], clean[x, y + 1])
    smoother = hl.select(flatter, sides, above)
    rgb = (
        by_site(own, sides, above, corners),
        by_site(smoother, own, own, smoother),
        by_site(corners, above, sides, own),
    )
    mixed = _total(i32(matrix[i, c]) * i32(value) for i, value in enumerate(rgb)) >> 8
    level = _stage(u16(hl.clamp(mixed, 0, 1023)), x, y, c)
    curve = _stage(_to_byte(255 * hl.pow(f32(k) / 1023, 1 / power)), k)
    out = _stage(curve[level[x, y, c] & 1023], c, x, y)

    def schedule() -> None:
        curve.compute_root().vectorize(k, FLOATS)
        out.split(y, yo, yi, 64).never_partition([yo, yi]).parallel(yo).unroll(c).unroll(x, 4)
        _slide(out, SHORTS, padded, clean)
        _per_row(out, SHORTS, level.reorder(c, x, y).unroll(c))

    return HalideProgram([raw, matrix, power], out, schedule, {"clean": clean, "level": level, "curve": curve})


def stencil_chain() -> HalideProgram:
    img, rate = hl.ImageParam(F32, 2), hl.Param(F32)
    heat = [_stage(clamped(img)[x, y])]
    for _ in range(16):
        last = heat[-1]
        around = last[x, y - 1] + last[x, y + 1] + last[x - 1, y] + last[x + 1, y]
        heat.append(_stage((1 - 4 * rate) * last[x, y] + rate * around))
    out = heat.pop()

    def schedule() -> None:
        out.tile(x, y, xo, yo, x, yi, *CHAIN_TILE).fuse(xo, yo, yo).never_partition([yo, yi]).parallel(yo)
        out.split(yi, yi, z, 4).vectorize(x, FLOATS)
        _slide(out, FLOATS, *heat)
        for stage in heat:  # four rows at once share their loads
            stage.align_storage(x, FLOATS).split(y, y, z, 4, ROUND_UP).reorder(z, x, y).unroll(z)

    return HalideProgram([img, rate], out, schedule, {"heat": heat})


def iir_blur() -> HalideProgram:
    img, alpha = hl.ImageParam(F32, 2), hl.Param(F32)

    def there_and_back(source: hl.Func | hl.ImageParam, length: hl.Expr) -> hl.Func:
        """Filters along y in both directions."""
        r, scan = hl.RDom([(1, length - 1)]), _stage(hl.undef(F32))
        scan[x, 0] = source[x, 0]
        scan[x, r] = (1 - alpha) * scan[x, r - 1] + alpha * source[x, r]
        scan[x, length - 1 - r] = (1 - alpha) * scan[x, length - r] + alpha * scan[x, length - 1 - r]
        return scan

    columns = there_and_back(img, img.height())
    turned = _stage(columns[y, x])
    rows = there_and_back(turned, img.width())
    out = _stage(rows[y, x])

    def schedule() -> None:
        columns.compute_root()
        columns.update(0).vectorize(x, FLOATS, GUARD)
        for step in (1, 2):
            update = columns.update(step)
            update.split(x, xo, x, 16 * FLOATS, GUARD).reorder(x, columns.rvars(step)[0], xo)
            update.vectorize(x, FLOATS).parallel(xo)
        # A band of rows is transposed in registers, filtered with one row to a lane, and transposed back.
        out.tile(x, y, xo, yo, x, y, FLOATS, FLOATS).parallel(yo).vectorize(x).unroll(y)
        rows.in_().compute_at(out, xo).vectorize(x).unroll(y)
        rows.compute_at(out, yo)
        for step in range(3):
            rows.update(step).vectorize(x)
        turned.compute_at(out, yo).split(y, yo, y, FLOATS).vectorize(x).unroll(y)
        columns.in_().compute_at(turned, yo).vectorize(x).unroll(y)

    return HalideProgram([img, alpha], out, schedule, {"columns": columns, "turned": turned, "rows": rows})


def bilateral_grid() -> HalideProgram:
    cell, depth = 8, 10
    img = hl.ImageParam(F32, 2)
    value = _stage(hl.clamp(clamped(img)[x, y], 0.0, 1.0))
    nearest = _stage(u8(2 * hl.clamp(i32(hl.round(value[x, y] * depth)), 0, depth)))
    inside = (x >= 0) & (x < img.width()) & (y >= 0) & (y < img.height())
    splat = _stage(hl.select(inside, hl.mux(c, [value[x, y], 1.0]), 0.0), c, x, y)

    # Axis z interleaves sums and counts. Each cell gathers its own pixels, so the grid needs no border.
    r = hl.RDom([(0, 2), (-cell // 2, cell), (-cell // 2, cell)])
    px, py = x * cell + r.y, y * cell + r.z
    grid = _stage(f32(0), z, x, y)
    grid[nearest[px, py] + r.x, x, y] += splat[r.x, px, py]
    bz = _stage(_binomial(lambda d: grid[z + 2 * d, x, y]), z, x, y)
    bx = _stage(_binomial(lambda d: bz[z, x + d, y]), z, x, y)
    by = _stage(_binomial(lambda d: bx[z, x, y + d]), z, x, y)

    # A pixel's sums and counts at its two layers are four neighbours along z: one short vector.
    row = _stage(_lerp(by[z, x, y // cell], by[z, x, y // cell + 1], f32(y % cell) / cell), z, x, y)
    layer = _stage(u8(hl.clamp(i32(value[x, y] * depth), 0, depth)))
    at = 2 * i32(layer[x, y]) + c
    four = _stage(_lerp(row[at, x // cell, y], row[at, x // cell + 1, y], f32(x % cell) / cell), c, x, y)
    total, count = (_lerp(four[i, x, y], four[i + 2, x, y], value[x, y] * depth - layer[x, y]) for i in (0, 1))
    out = _stage(total / count)

    def schedule() -> None:
        bx.compute_root().split(y, yo, yi, 4).never_partition([yo, yi]).parallel(yo).vectorize(z, 8)
        bz.hoist_storage(bx, yo).compute_at(bx, yi).vectorize(z, 8)
        grid.hoist_storage(bx, yo).compute_at(bx, yi).vectorize(z, 8)
        # Successive updates go to different cells, so that none waits for the last.
        grid.update().reorder(r.x, x, r.y, r.z, y).allow_race_conditions().vectorize(r.x)
        for stage in (nearest, splat.unroll(c)):
            stage.hoist_storage(bx, yo).compute_at(grid, r.z).vectorize(x, FLOATS, ROUND_UP)
        _strips(out, 32, FLOATS)
        by.compute_at(out, yo).vectorize(z, 8)
        row.hoist_storage(out, yo).compute_at(out, yi).vectorize(z, 8)
        _per_row(out, FLOATS, layer)
        four.hoist_storage(out, yo).compute_at(out, yi).align_bounds(x, cell).vectorize(c).unroll(x, cell)

    return HalideProgram([img], out, schedule, {"grid": grid, "r": r, "bz": bz, "bx": bx, "by": by})


def local_laplacian() -> HalideProgram:
    levels, steps, pyramid = 6, 8, []
    img, boost = hl.ImageParam(U8, 2), hl.Param(F32)
    padded = _stage(clamped(img)[x, y])
    gap = f32(z * (steps - 1) - 255 * k) / 255
    remap = _stage(f32(z) / 255 + boost * gap * hl.exp(-gap * gap / 2), k, z)

    def shrink(tap: Callable[[hl.Expr], hl.Expr], at: hl.Var) -> hl.Expr:
        return (tap(2 * at - 1) + 3 * (tap(2 * at) + tap(2 * at + 1)) + tap(2 * at + 2)) / 8

    def grow(tap: Callable[[hl.Expr], hl.Expr], at: hl.Var) -> hl.Expr:
        return _lerp(tap((at - 1) // 2), tap((at + 1) // 2), hl.select(at % 2 == 0, 0.75, 0.25))

    def level(copy: hl.Func, guide: hl.Func, j: int) -> tuple[hl.Func, Callable[[hl.Func], None]]:
        """The result at level j, and a function that schedules it inside its consumer's strips, and all below it."""
        step = _stage(hl.clamp(i32(guide[x, y] * (steps - 1)), 0, steps - 2))
        at, rest = step[x, y] + c, guide[x, y] * (steps - 1) - step[x, y]
        if j == levels - 1:
            detail = _stage(copy[at, x, y], c, x, y)
            return _stage(_lerp(detail[0, x, y], detail[1, x, y], rest)), lambda _: None
        copy_rows = _stage(shrink(lambda i: copy[k, x, i], y), k, x, y)
        small_copy = _stage(shrink(lambda i: copy_rows[k, i, y], x), k, x, y)
        guide_rows = _stage(shrink(lambda i: guide[x, i], y))
        small_guide = _stage(shrink(lambda i: guide_rows[i, y], x))
        coarse, schedule_coarse = level(small_copy, small_guide, j + 1)
        pyramid.append((small_copy, small_guide, coarse))
        tall_copy = _stage(grow(lambda i: small_copy[k, x, i], y), k, x, y)
        tall = _stage(grow(lambda i: coarse[x, i], y))
        wide = _stage(grow(lambda i: tall[i, y], x))
        detail = _stage(copy[at, x, y] - grow(lambda i: tall_copy[at, i, y], x), c, x, y)

        def schedule(consumer: hl.Func) -> None:
            for stage in (small_copy, small_guide, coarse):
                stage.compute_root().split(y, yo, yi, 8, GUARD).parallel(yo)
            small_copy.vectorize(k)
            copy_rows.hoist_storage(small_copy, yo).compute_at(small_copy, yi).vectorize(k)
            _per_row(small_guide.vectorize(x, FLOATS, ROUND_UP), FLOATS, guide_rows)
            _per_row(consumer, FLOATS, step, tall)
            for stage in (tall_copy, detail, wide):
                stage.hoist_storage(consumer, yo).compute_at(consumer, yi)
            tall_copy.bound(k, 0, steps).vectorize(k)
            detail.align_bounds(x, 2).vectorize(c).unroll(x, 8)
            wide.align_bounds(x, 2).unroll(x, 2).vectorize(x, FLOATS, ROUND_UP)
            schedule_coarse(coarse.vectorize(x, FLOATS, ROUND_UP))

        return _stage(_lerp(detail[0, x, y], detail[1, x, y], rest) + wide[x, y]), schedule

    # The copies of a pixel lie side by side along k, so that remapping is one vector load and shrinking never shuffles.
    result, schedule_levels = level(_stage(remap[k, padded[x, y]], k, x, y), _stage(f32(padded[x, y]) / 255), 0)
    out = _stage(_to_byte(255 * result[x, y]))

    def schedule() -> None:
        remap.compute_root().vectorize(k)
        _strips(padded.compute_root(), 32, BYTES)
        schedule_levels(_strips(out, 32, FLOATS))

    return HalideProgram([img, boost], out, schedule, {"remap": remap, "pyramid": pyramid})


def kmeans() -> HalideProgram:
    """Every iteration visits every pixel, as in the .lam program. The sums hold up to 2**24 pixels."""
    clusters, band = 8, 15
    img = hl.ImageParam(U8, 2)
    pixel = img[x, hl.min(y, img.height() - 1)]

    def nearest(centers: hl.Func, label: Callable[[int], hl.Expr]) -> hl.Expr:
        best, least = label(0), hl.absd(pixel, centers[0])
        for i in range(1, clusters):
            distance = hl.absd(pixel, centers[i])
            best, least = hl.select(distance < least, label(i), best), hl.min(distance, least)
        return best

    # One column of a band of rows fits its total in 12 bits and its count in the 4 above.
    marked = _stage(hl.select(y < img.height(), u16(pixel) + 4096, u16(0)))
    rows, r = hl.RDom([(0, band)]), hl.RDom([(0, img.width()), (0, (img.height() + band - 1) // band)])
    centers, rounds = _stage(u8((2 * k + 1) * 128 // clusters), k), []
    for _ in range(14):
        labels, columns = _stage(nearest(centers, u8)), _stage(u16(0), x, k, y)
        columns[x, k, y] += hl.select(labels[x, band * y + rows] == u8(k), marked[x, band * y + rows], u16(0))
        sums = _stage(hl.Tuple([u32(0), u32(0)]), k)
        sums[k] = (sums[k][0] + (columns[r.x, k, r.y] & 4095), sums[k][1] + (columns[r.x, k, r.y] >> 12))
        centers = _stage(u8(sums[k][0] // hl.max(sums[k][1], 1)), k)
        rounds.append((labels, columns, sums, centers))
    out = _stage(nearest(centers, lambda i: centers[i]))

    def schedule() -> None:
        _strips(out, 32, BYTES)
        strip, block, lane = hl.RVar("strip"), hl.RVar("block"), hl.RVar("lane")
        for labels, columns, sums, moved in rounds:
            moved.compute_root()
            sums.compute_root().update().split(r.y, strip, r.y, 4, GUARD).split(r.x, block, lane, SHORTS, GUARD)
            partial = sums.update().rfactor([(lane, xi), (strip, yo)])
            partial.compute_root().reorder_storage(xi, k, yo).reorder(xi, k, yo).vectorize(xi)
            partial.update().reorder(xi, k, block, r.y, yo).vectorize(xi).unroll(k).parallel(yo)
            sums.update().reorder(lane, k, strip).atomic().vectorize(lane)
            labels.hoist_storage(partial, yo).compute_at(partial, r.y).vectorize(x, BYTES)
            columns.compute_at(partial, block).vectorize(x, SHORTS, GUARD).unroll(k)
            columns.update().reorder(x, k, rows).vectorize(x, SHORTS, GUARD).unroll(k)

    return HalideProgram([img], out, schedule, {"rounds": rounds, "r": r, "rows": rows})


def mutual_information() -> HalideProgram:
    bins = 64
    fixed, moving, warp = hl.ImageParam(U8, 2), hl.ImageParam(U8, 2), hl.ImageParam(F32, 2)
    last_x, last_y = moving.width() - 1, moving.height() - 1
    v, u = (warp[0, i] * y + warp[1, i] * x + warp[2, i] for i in (0, 1))
    inside = (v >= 0) & (v <= last_y) & (u >= 0) & (u <= last_x)
    top, left = hl.clamp(i32(v), 0, last_y - 1), hl.clamp(i32(u), 0, last_x - 1)
    # Packing each 2x2 neighbourhood into a word makes four gathers one.
    quads = _stage(_total(u32(moving[x + i % 2, y + i // 2]) << 8 * i for i in range(4)))
    corner = [f32(i32(quads[left, top] >> 8 * i & 255)) for i in range(4)]
    upper, lower = (_lerp(corner[i], corner[i + 1], u - left) for i in (0, 2))
    warped = hl.clamp(i32(hl.round(_lerp(upper, lower, v - top))), 0, 255)
    # Pixels that fall outside count in one spare slot.
    slot = _stage(u16(hl.select(inside, (i32(fixed[x, y]) * bins >> 8) * bins + (warped * bins >> 8), bins * bins)))

    r, line, pair = _pixels(fixed), hl.RDom([(0, bins)]), hl.RDom([(0, bins), (0, bins)])
    counts = _stage(i32(0), k)
    counts[hl.min(slot[r.x, r.y], bins * bins)] += 1
    of_fixed, of_moving = _stage(hl.sum(counts[k * bins + line]), k), _stage(hl.sum(counts[line * bins + k]), k)
    total = _scalar(f64(hl.sum(of_fixed[line])))
    joint = f64(counts[pair.y * bins + pair.x])
    pair.where(counts[pair.y * bins + pair.x] > 0)
    terms = _scalar(f64(0))
    terms[()] += joint * hl.log(joint * total[()] / (f64(of_fixed[pair.y]) * f64(of_moving[pair.x])))
    score = _scalar(terms[()] / total[()])

    def schedule() -> None:
        _strips(quads.compute_root(), 32, FLOATS)
        partial = _per_strip(counts, r, 64)
        slot.hoist_storage(partial, yo).compute_at(partial, r.y).vectorize(x, FLOATS)
        for stage in (of_fixed, of_moving, total, terms):
            stage.compute_root()

    return HalideProgram(
        [fixed, moving, warp],
        score,
        schedule,
        {"counts": counts, "r": r, "margins": (of_fixed, of_moving), "sums": (total, terms)},
    )
