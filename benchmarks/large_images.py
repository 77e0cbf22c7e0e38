"""A pipeline on a Zarr image many times the memory of two Dask workers, beside `map_overlap` with SciPy."""

import argparse
import contextlib
import math
import os
import shutil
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


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--limit", type=float, default=400, help="each worker's memory, in MB")
    parser.add_argument("--times", type=float, default=10, help="an image's size, in such limits")
    return parser


@contextlib.contextmanager
def workplace(given):
    """A client of two worker processes, an empty folder, and the side of an `f32` image."""
    side = math.ceil(math.sqrt(given.limit * 1e6 * given.times / 4) / STORED) * STORED
    print(f"f32[{side}, {side}], {4 * side**2 / 1e9:.2f} GB; two workers of {given.limit:.0f} MB", flush=True)
    settings = {"threads_per_worker": 1, "memory_limit": int(given.limit * 1e6), "dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, host="127.0.0.1", silence_logs=40, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client, Path(folder), side


def save(array, path, chunks):
    settings = {"chunks": chunks, "compressors": None, "config": {"write_empty_chunks": True}}
    array.store(zarr.create_array(path, shape=array.shape, dtype="f4", **settings), lock=False)


def timed(title, result, path):
    """From making the graph until the last chunk is written."""
    shutil.rmtree(path, ignore_errors=True)
    start, array = time.perf_counter(), result()
    save(array, path, array.chunksize)
    print(f"{title}: {(seconds := time.perf_counter() - start):.1f} s", flush=True)
    return seconds


def difference(path, whole):
    found = zarr.open_array(path)
    return max(np.abs(found[row : row + CHUNK] - whole[row : row + CHUNK]).max() for row in range(0, len(whole), CHUNK))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of each, in turn; the median counts")
    parser.add_argument("--peer-chunk", type=int, default=CHUNK, help="the side of `map_overlap`'s chunks")
    given, gaussian = parser.parse_args(), lamina.compile(GAUSSIAN)
    options = {"depth": RADIUS, "boundary": "none", "sigma": SIGMA, "radius": RADIUS, "dtype": np.float32}
    with workplace(given) as (client, folder, side):
        source, out = folder / "in.zarr", folder / "out.zarr"
        save(da.random.default_rng(0).random((side, side), np.float32, chunks=CHUNK), source, (STORED, STORED))
        os.sync()
        image, peers = (da.from_zarr(source, chunks=length) for length in (CHUNK, given.peer_chunk))
        corner = image[:40, :40].compute()
        assert np.abs(gaussian(image[:40, :40].rechunk(4)).compute() - gaussian(corner)).max() < 1e-6
        whole = gaussian(zarr.open_array(source)[...])

        timed("a plain copy", lambda: image, out)
        runs = {
            "map_overlap with SciPy": lambda: peers.map_overlap(ndimage.gaussian_filter, **options),
            "Lamina": lambda: gaussian(image),
        }
        theirs, ours = np.median([[timed(*run, out) for run in runs.items()] for _ in range(given.rounds)], axis=0)
        print(f"medians: {theirs:.1f} s and {ours:.1f} s; speed-up: {theirs / ours:.2f}", flush=True)
        errors = [difference(out, whole)]

        victim = next(iter(client.run(os.getpid).values()))
        shutil.rmtree(out)
        (killer := threading.Timer(ours / 2, os.kill, (victim, signal.SIGKILL))).start()
        timed("Lamina, with a worker killed", runs["Lamina"], out)
        assert not killer.is_alive(), "the run ended before the worker was killed"
        client.wait_for_workers(2)
        assert victim not in client.run(os.getpid).values()
        errors.append(difference(out, whole))

        print(f"greatest differences from the unchunked result: {errors[0]:g}, and with the kill {errors[1]:g}")
        assert max(errors) < 1e-6 and np.abs(runs["map_overlap with SciPy"]()[0].compute() - whole[0]).max() < 1e-5


if __name__ == "__main__":
    main()
