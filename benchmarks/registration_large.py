"""`lamina register` on two Zarr images that are each many times the memory of two Dask workers."""

import functools
import os
import resource
import subprocess
import sys
import time

import dask.array as da
import numpy as np
import zarr

import lamina
from large_images import CHUNK, STORED, parser_for, save, workplace

SCENE = """
def stirred(n) = wrap_u32((n ^ (n >> 15)) * 739982445)
def random(y, x, seed) = (stirred(stirred(wrap_u32(y * 374761393 + x * 668265263 + seed))) >> 8) / (1 << 24)
def lerp(a, b, t) = a + (b - a) * t * t * (3 - 2 * t)
def along(row, x, seed) = lerp(random(row, i32(x), seed), random(row, i32(x) + 1, seed), f32(x - i32(x)))
def octave(y, x, seed) = lerp(along(i32(y), x, seed), along(i32(y) + 1, x, seed), f32(y - i32(y)))

# Blobs from 4 to 2048 pixels wide, where a matrix takes each pixel; in one of two modalities, with noise.
pipeline scene(matrix: f64[3, 3], height: i32, width: i32, top: i32, left: i32, is_other: bool) -> (
  out: f32[height, width]
) {
  at[a, y, x] = matrix[a, 0] * (top + y) + matrix[a, 1] * (left + x) + matrix[a, 2] + 1e6
  for k in range(4) {
    layer(k)[y, x] = octave(at[0, y, x] * (1 / (4 << 3 * k)), at[1, y, x] * (1 / (4 << 3 * k)), k)
  }
  level[y, x] = (layer(0)[y, x] + layer(1)[y, x] + layer(2)[y, x] + layer(3)[y, x]) / 4
  noise[y, x] = 0.07 * random(top + y, left + x, 9 + is_other)
  out[y, x] = (sin(4 * level[y, x]) ** 2 if is_other else level[y, x]) + noise[y, x]
}"""


def scene(side, matrix, is_other):
    def chunk(block_info):
        (top, bottom), (left, right) = block_info[None]["array-location"]
        return lamina.compile(SCENE, threads=1)(matrix, bottom - top, right - left, top, left, is_other)

    chunks = da.core.normalize_chunks(CHUNK, (side, side))
    return da.map_blocks(chunk, chunks=chunks, meta=np.empty((0, 0), np.float32))


def motion(side, degrees=7.3, shift=(0.031, -0.052)):
    cos, sin, middle = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), np.full(2, side / 2)
    linear = np.array([[cos, -sin], [sin, cos]])
    return np.vstack([np.c_[linear, middle - linear @ middle + side * np.array(shift)], [0, 0, 1]])


def register(client, title, *arguments):
    """Runs the command in a process of its own."""
    usage = functools.partial(client.run, lambda: sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
    line = [sys.executable, "-m", "lamina", "register", *arguments, "--scheduler", client.scheduler.address]
    before, start = usage(), time.perf_counter()
    _, status, own = os.wait4(subprocess.Popen(line, stdout=subprocess.DEVNULL).pid, 0)
    seconds, after = time.perf_counter() - start, usage()
    assert not status and before.keys() == after.keys(), "the command failed, or a worker was restarted"
    print(
        f"{title}: {seconds:.1f} s; {sum(after.values()) - sum(before.values()):.1f} core-seconds on the workers, "
        f"and {own.ru_utime + own.ru_stime:.1f} in the command, which peaked at {own.ru_maxrss / 1e3:.0f} MB",
        flush=True,
    )


def main():
    with workplace(parser_for(__doc__).parse_args()) as (client, folder, side):
        truth, pair = motion(side), [folder / "fixed.zarr", folder / "moving.zarr"]
        save(scene(side, truth, False), pair[0], (STORED, STORED))
        save(scene(side, np.eye(3), True), pair[1], (STORED, STORED))
        os.sync()
        client.restart()  # or the workers would keep the memory in which they compiled the scene
        register(client, "the matrix", *pair, "--transform-out", folder / "found.tfm")
        numbers = np.array((folder / "found.tfm").read_text().split("Parameters:")[1].split()[:6], float)
        found = np.c_[numbers[3::-1].reshape(2, 2), numbers[:3:-1]]
        corners = [[0, 0, side, side], [0, side, 0, side], [1, 1, 1, 1]]
        print(f"worst error: {np.linalg.norm((found - truth[:2]) @ corners, axis=0).max():.3f} pixels", flush=True)

        register(
            client, "with the image and the overlay", *pair, "-o", folder / "out.zarr", "--overlay", folder / "a.png"
        )
        middle = np.s_[side // 2 - 1500 : side // 2 + 1500, side // 2 - 1500 : side // 2 + 1500]
        residual = zarr.open_array(folder / "out.zarr/0")[middle] - scene(side, truth, True)[middle].compute()
        print(f"the image differs from the true one by {residual.std():.3f}, and its noise alone is 0.02")
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3).values()
        print(f"the workers peaked at {max(peaks):.0f} MB")


if __name__ == "__main__":
    main()
