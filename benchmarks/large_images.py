"""A pipeline on a Zarr image many times the memory of two Dask workers, beside `map_overlap` with SciPy."""

import argparse
import math
import os
import signal
import tempfile
import threading
import time
from pathlib import Path

import dask.array as da
import numpy as np
import zarr
from distributed import Client, LocalCluster
from scipy import ndimage

import lamina

CHUNK, STORED, RADIUS, SIGMA = 2048, 512, 6, 2.0
GAUSSIAN = f"""
pipeline gaussian(img: f32[H, W] border reflect) -> (out: f32[H, W]) {{
  bell[d] = exp(-d * d / {2 * SIGMA**2})
  weight[d] = bell[d] / sum(bell[i] for i in range(-{RADIUS}, {RADIUS + 1}))
  down[y, x] = sum(weight[d] * img[y + d, x] for d in range(-{RADIUS}, {RADIUS + 1}))
  out[y, x] = sum(weight[d] * down[y, x + d] for d in range(-{RADIUS}, {RADIUS + 1}))
}}"""


def timed(title, result, path, chunks=(CHUNK, CHUNK)):
    """From making the graph until the last chunk is written."""
    start, array = time.perf_counter(), result()
    array.store(zarr.create_array(path, shape=array.shape, dtype="f4", chunks=chunks, compressors=None), lock=False)
    print(f"{title}: {(seconds := time.perf_counter() - start):.1f} s", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=400, help="each worker's memory, in MB")
    parser.add_argument("--times", type=float, default=10, help="the image's size, in such limits")
    given = parser.parse_args()
    side = math.ceil(math.sqrt(given.limit * 1e6 * given.times / 4) / STORED) * STORED
    print(f"f32[{side}, {side}], {4 * side**2 / 1e9:.2f} GB; two workers of {given.limit:.0f} MB", flush=True)
    gaussian = lamina.compile(GAUSSIAN)
    settings = {"threads_per_worker": 1, "memory_limit": int(given.limit * 1e6), "dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, host="127.0.0.1", silence_logs=40, **settings) as cluster,
        Client(cluster) as client,
    ):
        source, ours, again, theirs = (Path(folder, f"{name}.zarr") for name in ("in", "ours", "again", "theirs"))
        noise = da.random.default_rng(0).random((side, side), np.float32, chunks=CHUNK)
        timed("making the image", lambda: noise, source, (STORED, STORED))
        image = da.from_zarr(source, chunks=CHUNK)
        seconds = timed("Lamina", lambda: gaussian(image), ours)

        victim = next(iter(client.run(os.getpid).values()))
        (killer := threading.Timer(seconds / 3, os.kill, (victim, signal.SIGKILL))).start()
        timed("Lamina, with a worker killed", lambda: gaussian(image), again)
        assert not killer.is_alive(), "the run ended before the worker was killed"
        client.wait_for_workers(2)
        assert victim not in client.run(os.getpid).values()
        whole = gaussian(zarr.open_array(source)[...])
        for row in range(0, side, CHUNK):
            found, repeated = (zarr.open_array(path)[row : row + CHUNK] for path in (ours, again))
            assert np.array_equal(found, repeated) and np.abs(found - whole[row : row + CHUNK]).max() < 1e-6
        print("both results are the same, and within 1e-6 of the unchunked one", flush=True)

        options = {"depth": RADIUS, "boundary": "none", "sigma": SIGMA, "radius": RADIUS, "dtype": np.float32}
        peer = timed("map_overlap with SciPy", lambda: image.map_overlap(ndimage.gaussian_filter, **options), theirs)
        assert np.abs(zarr.open_array(theirs)[:CHUNK] - whole[:CHUNK]).max() < 1e-5
        print(f"speed-up: {peer / seconds:.2f}")


if __name__ == "__main__":
    main()
