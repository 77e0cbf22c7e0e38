"""The Parboil computations in Numba: parallel, with inner loops that LLVM can vectorize and no checks of bounds."""

import numpy as np
from numba import njit, prange

parallel = njit(parallel=True, fastmath=True, cache=True, error_model="numpy")
serial = njit(fastmath=True, cache=True, error_model="numpy")
f32, u64 = np.float32, np.uint64


@parallel
def spmv_rows(starts, columns, values, x, y):
    for row in prange(len(y)):
        total = f32(0)
        for entry in range(u64(starts[row]), u64(starts[row + 1])):
            total += values[entry] * x[np.uint32(columns[entry])]
        y[row] = total


@parallel
def spmv_slices(starts, rows, columns, values, x, y):
    for group in prange((len(rows) + 63) // 64):
        totals = np.empty(16, f32)
        for piece in range(64 * group, min(64 * group + 64, len(rows))):
            totals[:] = 0
            for entry in range(u64(starts[piece]), u64(starts[piece + 1])):
                for lane in range(16):
                    totals[lane] += values[entry, lane] * x[np.uint32(columns[entry, lane])]
            for lane in range(16):
                if rows[piece, lane] >= 0:
                    y[rows[piece, lane]] = totals[lane]


@serial
def _add_rows(row, u, b0, b1, b2, b3):
    u0, u1, u2, u3 = u
    for j in range(len(row)):
        row[j] += u0 * b0[j] + u1 * b1[j] + u2 * b2[j] + u3 * b3[j]


@parallel
def sgemm(alpha, a, b, beta, c):
    """Four rows of b at a time stay in the cache for a block of rows of c."""
    whole = a.shape[1] // 4 * 4
    for block in prange((len(c) + 7) // 8):
        rows = range(8 * block, min(8 * block + 8, len(c)))
        for i in rows:
            for j in range(c.shape[1]):
                c[i, j] *= beta
        for k in range(0, whole, 4):
            for i in rows:
                u = alpha * a[i, k], alpha * a[i, k + 1], alpha * a[i, k + 2], alpha * a[i, k + 3]
                _add_rows(c[i], u, b[k], b[k + 1], b[k + 2], b[k + 3])
        for k in range(whole, a.shape[1]):
            for i in rows:
                _add_rows(c[i], (alpha * a[i, k], f32(0), f32(0), f32(0)), b[k], b[k], b[k], b[k])


@parallel
def _stencil_step(old, own, side, new):
    depth, height, width = old.shape
    for plane in prange(depth - 2):
        z = np.int64(plane)
        for y in range(height - 2):
            for x in range(width - 2):
                around = old[z + 1, y + 1, x] + old[z + 1, y + 1, x + 2] + old[z + 1, y, x + 1]
                around += old[z + 1, y + 2, x + 1] + old[z, y + 1, x + 1] + old[z + 2, y + 1, x + 1]
                new[z + 1, y + 1, x + 1] = own * old[z + 1, y + 1, x + 1] + side * around


@parallel
def _stencil_planes(old, own, side, new):
    """Each plane is one long loop, after which the faces that it has run over are put back."""
    depth, height, width = old.shape
    cells, plane = old.reshape(-1), height * width
    for before in prange(depth - 2):
        z = np.int64(before) + 1
        first, count = z * plane + width, plane - 2 * width
        out, centre = new.reshape(-1)[first : first + count], cells[first:]
        left, right, above, below = (
            cells[first - 1 :],
            cells[first + 1 :],
            cells[first - width :],
            cells[first + width :],
        )
        _stencil_run(out, centre, left, right, above, below, cells[first - plane :], cells[first + plane :], own, side)
        for y in range(1, height - 1):
            new[z, y, 0], new[z, y, width - 1] = old[z, y, 0], old[z, y, width - 1]


@serial
def _stencil_run(out, centre, left, right, above, below, before, behind, own, side):
    for k in range(len(out)):
        out[k] = own * centre[k] + side * (left[k] + right[k] + above[k] + below[k] + before[k] + behind[k])


def stencil(heat, own, side, rounds, spare, in_planes):
    step = _stencil_planes if in_planes else _stencil_step
    for _ in range(rounds):
        step(heat, f32(own), f32(side), spare)
        step(spare, f32(own), f32(side), heat)


@serial
def _add_moments(moments, f, c):
    cz, cy, cx = f32(c[0]), f32(c[1]), f32(c[2])
    for x in range(len(f)):
        moments[0, x] += f[x]
        moments[1, x] += cz * f[x]
        moments[2, x] += cy * f[x]
        moments[3, x] += cx * f[x]


@serial
def _relax(out, f, reflected, kept, kinds, moments, c, weight, omega):
    cz, cy, cx = f32(c[0]), f32(c[1]), f32(c[2])
    for x in range(len(out)):
        along = cz * moments[1, x] + cy * moments[2, x] + cx * moments[3, x]
        equilibrium = weight * moments[0, x] * (moments[4, x] + along * (f32(3) + f32(4.5) * along))
        relaxed, back, same = f[x] + omega * (equilibrium - f[x]), reflected[x], kept[x]
        out[x] = same if kinds[x] == 3 else back if kinds[x] == 1 else relaxed


@parallel
def _lbm_step(kinds, omega, old, new, directions, weights, lid):
    """Over runs of 1024 cells, a direction at a time, since LLVM vectorizes no single loop over all 38 streams."""
    _, height, width = kinds.shape
    cells, sources, targets = kinds.reshape(-1), old.reshape(19, -1), new.reshape(19, -1)
    margin = height * width + width + 1
    for run in prange((len(cells) - 2 * margin + 1023) // 1024):
        first = margin + 1024 * np.int64(run)
        stop, moments = min(first + 1024, len(cells) - margin), np.zeros((5, 1040), f32)
        for q in range(19):
            shift = (directions[q, 0] * height + directions[q, 1]) * width + directions[q, 2]
            _add_moments(moments, sources[q, first - shift : stop - shift], directions[q])
        _find_velocities(moments, cells[first:stop], lid[0], lid[1], lid[2])
        for q in range(19):
            shift = (directions[q, 0] * height + directions[q, 1]) * width + directions[q, 2]
            f, reflected, kept = sources[q, first - shift :], sources[18 - q, first + shift :], sources[q, first:]
            _relax(targets[q, first:stop], f, reflected, kept, cells[first:], moments, directions[q], weights[q], omega)


@serial
def _find_velocities(moments, kinds, lid_z, lid_y, lid_x):
    for x in range(len(kinds)):
        lightness, is_dragged = f32(1) / moments[0, x], kinds[x] == 2
        uz, uy, ux = moments[1, x] * lightness, moments[2, x] * lightness, moments[3, x] * lightness
        uz, uy, ux = lid_z if is_dragged else uz, lid_y if is_dragged else uy, lid_x if is_dragged else ux
        moments[1, x], moments[2, x], moments[3, x] = uz, uy, ux
        moments[4, x] = f32(1) - f32(1.5) * (uz * uz + uy * uy + ux * ux)


def lbm(kinds, omega, rounds, fluid, spare, directions, weights, lid):
    for _ in range(rounds):
        _lbm_step(kinds, f32(omega), fluid, spare, directions, weights, lid)
        _lbm_step(kinds, f32(omega), spare, fluid, directions, weights, lid)


@serial
def _visit(starts, targets, frontier, depths, depth, finds):
    count = u64(0)
    for vertex in frontier:
        for edge in range(u64(starts[np.uint32(vertex)]), u64(starts[np.uint32(vertex) + 1])):
            target = np.uint32(targets[edge])
            if depths[target] < 0:
                depths[target], finds[count] = depth, target
                count += u64(1)
    return count


@parallel
def bfs(starts, targets, source, depths, queue, finds):
    """Level by level. Threads may both find a vertex, which only costs a second visit. `finds` has a row for each."""
    threads = len(finds)
    counts = np.zeros(threads, np.int64)
    depths[:] = -1
    depths[source], queue[0], size, depth = 0, source, 1, 1
    while size:
        for t in prange(threads):
            share = queue[size * t // threads : size * (t + 1) // threads]
            counts[t] = _visit(starts, targets, share, depths, depth, finds[t])
        size, depth = 0, depth + 1
        for t in range(threads):
            _copy(queue[size:], finds[t, : counts[t]])
            size += counts[t]


@serial
def _copy(target, source):
    for k in range(len(source)):
        target[k] = source[k]


@serial
def _count_pairs(x, y, z, others, count, edges, chords, below):
    """The last eight edges for all pairs at once, and the others only in stretches that have a close pair."""
    xs, ys, zs = others[0], others[1], others[2]
    for j in range(count):
        chords[j] = (xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2
    for b in range(20, 11, -1):
        total, edge = np.int32(0), edges[b]
        for j in range(count):
            total = np.int32(total + np.int32(chords[j] < edge))
        below[b] += total
    for b in range(11, -1, -1):
        if not total:
            break
        total, edge = np.int32(0), edges[b]
        for j in range(count):
            total = np.int32(total + np.int32(chords[j] < edge))
        below[b] += total


@parallel
def tpacf(points, edges, counts, threads):
    sets, _, size = points.shape
    below = np.zeros((threads, 3, 32), np.int64)
    for t in prange(threads):
        chords = np.empty(size, f32)
        for own in range(sets):
            for i in range(t, size, threads):
                x, y, z = points[own, 0, i], points[own, 1, i], points[own, 2, i]
                _count_pairs(x, y, z, points[own], i, edges, chords, below[t, 2 if own else 0])
                if own:
                    _count_pairs(x, y, z, points[0], size, edges, chords, below[t, 1])
    for t in range(threads):
        for row in range(3):
            for b in range(20):
                counts[row, b] += below[t, row, b + 1] - below[t, row, b]


@parallel
def cutcp(atoms, starts, cutoff, potential):
    """Each plane takes the atoms near it, and each of those the rows of its disc, in whole vectors."""
    depth, height, width = potential.shape
    limit = cutoff * cutoff
    for z in prange(depth):
        plane = np.zeros((height, width + 16), f32)
        lowest, highest = max(int(z - cutoff) // 8, 0), min(int(z + cutoff) // 8, len(starts) - 1)
        for k in range(starts[lowest, 0, 0], starts[highest, -1, -1]):
            ax, ay, dz, charge = atoms[k, 0], atoms[k, 1], atoms[k, 2] - f32(z), atoms[k, 3]
            if dz * dz < limit:
                radius = np.sqrt(limit - dz * dz)
                for y in range(max(int(ay - radius) + 1, 0) if ay > radius else 0, min(int(ay + radius) + 1, height)):
                    flat = dz * dz + (f32(y) - ay) ** 2
                    half = np.sqrt(max(limit - flat, f32(0)))
                    first, stop = max(int(ax - half), 0), min(int(ax + half) + 1, width)
                    _add_disc_row(plane[y], first, stop, ax, flat, charge, f32(-1) / limit)
        potential[z] = plane[:, :width]


@serial
def _add_disc_row(row, first, stop, ax, flat, charge, slope):
    nearest = f32(first) - ax
    for x in range((stop - first + 15) // 16 * 16):
        dx = nearest + f32(np.int32(x))
        square = flat + dx * dx
        share = max(f32(1) + square * slope, f32(0))
        row[u64(first) + u64(x)] += charge * share * share / np.sqrt(square)


@parallel
def cutcp_patches(atoms, starts, cutoff, potential):
    """Each patch of 4 x 4 x 8 points takes the atoms near it, in one loop of eight whole vectors."""
    depth, height, width = potential.shape
    limit, reach, down = cutoff * cutoff, int(cutoff) + 1, (height + 3) // 4
    places = np.arange(128)
    xs, ys, zs = (places % 4).astype(f32), (places // 4 % 4).astype(f32), (places // 16).astype(f32)
    for row in prange((depth + 7) // 8 * down):
        front, top, patch = np.int64(row) // down * 8, np.int64(row) % down * 4, np.empty(len(xs), f32)
        for left in range(0, width, 4):
            patch[:] = 0
            first, last = max(left - reach, 0) // 8, min((left + 10 + reach) // 8, starts.shape[2] - 1)
            for cz in range(max(front - reach, 0) // 8, min((front + 14 + reach) // 8, len(starts))):
                for cy in range(max(top - reach, 0) // 8, min((top + 10 + reach) // 8, starts.shape[1])):
                    for k in range(starts[cz, cy, first], starts[cz, cy, last]):
                        dx, dy, dz = f32(left) - atoms[k, 0], f32(top) - atoms[k, 1], f32(front) - atoms[k, 2]
                        if _gap(dx, 3) ** 2 + _gap(dy, 3) ** 2 + _gap(dz, 7) ** 2 < limit:
                            _add_to_patch(patch, xs, ys, zs, dx, dy, dz, atoms[k, 3], limit)
            for z in range(min(8, depth - front)):
                for y in range(min(4, height - top)):
                    for x in range(min(4, width - left)):
                        potential[front + z, top + y, left + x] = patch[16 * z + 4 * y + x] / (limit * limit)


@serial
def _gap(first, length):
    return max(first, -first - f32(length), f32(0))


@serial
def _add_to_patch(patch, xs, ys, zs, dx, dy, dz, charge, limit):
    for k in range(len(patch)):
        square = (xs[k] + dx) ** 2 + (ys[k] + dy) ** 2 + (zs[k] + dz) ** 2
        share = max(limit - square, f32(0))
        patch[k] += charge * share * share / np.sqrt(square)
