"""Checks and times the example programs and some networks on an OpenCL device, beside Halide and OpenCV on the same."""

import argparse
import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import halide as hl
import numpy as np
import pyopencl as cl
import pyopencl.array

import lamina
import opencl_halide
import opencl_opencv
from harness import HALIDE_TARGET, SIZES, Case, Run, compile_halide, described, geomean, keep_freed_memory, race
from opencl_halide import Tile
from run import CASES

EXAMPLES = Path(__file__).parent.parent / "examples"
GPU_SCHEDULES = (Tile(32, 8, 1), Tile(16, 8, 4), Tile(32, 2, 4))
CPU_SCHEDULES = (Tile(64, 8, 1), Tile(16, 16, 16), "strips", "scalar strips")
NETWORKS = ("lenet", "mobilenet_v2", "resnet18", "unet")
MODES = ("resident", "transfers")


class Entrant(NamedTuple):
    """Calls that return when the work is done: with the arrays on the device, and from and to NumPy's."""

    resident: Run
    transfers: Run


def choose_for_peers(device: cl.Device, folder: str) -> None:
    """Both read the environment when they first use OpenCL."""
    number = str(device.platform.get_devices().index(device))
    os.environ.update(HL_OCL_PLATFORM_NAME=device.platform.name, HL_GPU_DEVICE=number)
    os.environ.update(OPENCV_OPENCL_DEVICE=f"{device.platform.name}:all:{device.name}", OPENCV_OPENCL_CACHE_DIR=folder)


def lamina_entrant(case: Case, target: str, arguments: Sequence[Any], want: np.ndarray) -> Entrant:
    program, queue = lamina.load(EXAMPLES / f"{case.name}.lam", target=target), lamina.opencl_queue(target)
    there = [cl.array.to_device(queue, value) if isinstance(value, np.ndarray) else value for value in arguments]
    out, out_there = np.zeros_like(want), cl.array.zeros(queue, want.shape, want.dtype)
    if want.ndim == 0:  # a scalar always comes back to the host
        entrant = Entrant(lambda: program(*there), lambda: program(*arguments))
        results = entrant.resident(), entrant.transfers()
    else:
        entrant = Entrant(
            lambda: (program(*there, out=out_there), queue.finish()), lambda: program(*arguments, out=out)
        )
        entrant.resident(), entrant.transfers()
        results = out_there.get(), out
    if not all(case.agree(result, want) for result in results):
        raise SystemExit(f"{case.name}: Lamina on {target} disagrees with Halide on the CPU")
    return entrant


def halide_entrant(
    case: Case, schedule: Tile | str, arguments: Sequence[Any], want: np.ndarray, device: cl.Device
) -> Entrant | None:
    """None if Halide cannot compile or run it so, or gets it wrong."""
    program, out = case.halide(), np.zeros_like(want)
    arguments, view = described(program, arguments, out)
    values = [hl.Buffer(value) if isinstance(value, np.ndarray) else value for value in arguments]
    result, pipeline = hl.Buffer(view), hl.Pipeline(program.output)
    target = hl.Target(f"{HALIDE_TARGET}-opencl{'-cl_doubles' * (want.dtype == np.float64)}")
    for param, value in zip(program.params, values, strict=True):
        param.set(value)

    # A `Callable` would copy both ways at every call.
    def resident() -> None:
        pipeline.realize(result, target)
        result.device_sync()

    def transfers() -> None:
        for buffer in (value for value in values if isinstance(value, hl.Buffer)):
            buffer.set_host_dirty()
        pipeline.realize(result, target)
        result.copy_to_host()

    try:
        opencl_halide.apply(schedule, case.name, program, device.local_mem_size)
        transfers()
    except hl.HalideError as problem:
        print(f"  Halide cannot run {case.name} as {schedule}: {' '.join(str(problem).split())[:160]}")
        return None
    if not case.agree(out, want):
        print(f"  Halide gets {case.name} wrong as {schedule}")
        return None
    return Entrant(resident, transfers)


def opencv_entrant(case: Case, arguments: Sequence[Any], cache: Path) -> Entrant | None:
    """OpenCV quietly uses the CPU where it has no kernel for a device, so it must be seen to build one."""
    if case.name not in opencl_opencv.PEERS or not cv2.ocl.useOpenCL():
        return None
    peer, images, (img, *rest) = opencl_opencv.PEERS[case.name], [], arguments
    there = cv2.UMat(img)
    entrant = Entrant(
        lambda: (peer(there, *rest, images), cv2.ocl.finish()),
        lambda: [result.get() for result in peer(cv2.UMat(img), *rest, images)],
    )
    before = sum(path.stat().st_size for path in cache.rglob("*.bin"))
    entrant.resident()
    if sum(path.stat().st_size for path in cache.rglob("*.bin")) == before:
        print(f"  OpenCV does not run {case.name} on the device")
        return None
    return entrant


def copy_bandwidth(queue: cl.CommandQueue) -> float:
    """Bytes read and written a second, by the better of the driver's copy and a kernel's, on 256 MiB."""
    source = cl.array.zeros(queue, min(1 << 27, queue.device.max_mem_alloc_size) // 4, np.int32)
    copy = cl.array.zeros_like(source)
    kernel = cl.Kernel(
        cl.Program(
            queue.context,
            "kernel void f(global int4 *a, global int4 *b) { b[get_global_id(0)] = a[get_global_id(0)]; }",
        ).build(),
        "f",
    )
    copies = {
        "driver": lambda: cl.enqueue_copy(queue, copy.data, source.data).wait(),
        "kernel": lambda: kernel(queue, (source.size // 4,), None, source.data, copy.data).wait(),
    }
    return 2 * source.nbytes / min(race(copies).values())


def entrants_for(case: Case, options: argparse.Namespace, device: cl.Device, cache: Path) -> dict[str, Entrant]:
    size = SIZES[options.size]
    arguments, want = case.arguments(*size), case.output(*size)
    compile_halide(case, "hand", arguments, want)()
    found = {"lamina": lamina_entrant(case, options.target, arguments, want)}
    if not options.alone:
        schedules = CPU_SCHEDULES if device.type & cl.device_type.CPU else GPU_SCHEDULES
        peers = {f"halide {each}": halide_entrant(case, each, arguments, want, device) for each in schedules}
        peers["opencv"] = opencv_entrant(case, arguments, cache)
        found |= {name: entrant for name, entrant in peers.items() if entrant}
    return found


def time_programs(cases: Sequence[Case], options: argparse.Namespace, queue: cl.CommandQueue, cache: Path) -> None:
    bandwidth, size = copy_bandwidth(queue), SIZES[options.size]
    print(f"{queue.device.name.strip()} copies {bandwidth / 1e9:.1f} GB/s; times in ms at {size[0]}x{size[1]}")
    headings = ("opencv", "halide", "lamina", "speed-up")
    print(f"{'':20}{'on the device':>36}{'':9}{'with transfers':>36}")
    print(f"{'':20}", *(f"{name:>8}" for name in (*headings, "of copy", *headings)), " Halide's schedule")
    speedups = defaultdict[str, list[float]](list)
    for case in cases:
        entrants, cells, schedule = entrants_for(case, options, queue.device, cache), [], ""
        for mode in MODES:
            times = race({name: getattr(entrant, mode) for name, entrant in entrants.items()})
            ours, halide = times.pop("lamina"), {name: t for name, t in times.items() if name.startswith("halide")}
            schedule = schedule or min(halide, key=halide.__getitem__, default="").removeprefix("halide ")
            usual = [t for name, t in times.items() if not name.endswith("strips")]
            for label, peers in (("the best peer", times.values()), ("OpenCV and Halide's tiles", usual)):
                speedups[f"{mode}, over {label}"] += [min(peers) / ours] if peers else []
            columns = (times.get("opencv", math.nan), min(halide.values(), default=math.nan), ours)
            cells += [*(f"{1e3 * t:8.3f}" for t in columns), f"{min(times.values(), default=math.nan) / ours:8.2f}"]
            if mode == "resident":
                arrays = (*case.arguments(*size), case.output(*size))
                cells.append(f"{sum(np.asarray(array).nbytes for array in arrays) / bandwidth / ours:8.0%}")
        print(f"{case.name:20}", *cells, f" {schedule or 'none'}", flush=True)
    for label, found in speedups.items():
        if found:
            print(f"speed-up {label}: geomean {geomean(found):.2f}, worst {min(found):.2f}")


def time_networks(names: Sequence[str], target: str, folder: Path) -> None:
    import networks  # which needs ONNX Runtime and OpenVINO

    queue = lamina.opencl_queue(target)
    print(f"{'':20}", *(f"{name:>10}" for name in ("resident", "transfers", "GMAC/s", "dB")))
    for name in names:
        path, macs = networks.saved(name, folder)
        model, x = lamina.load(path, target=target), networks.picture(networks.NETWORKS[name][1], 0)
        want, there = networks.load_onnxruntime(path)(x), cl.array.to_device(queue, x)
        decibels = 10 * np.log10(np.sum(want**2) / max(np.sum((model(x) - want) ** 2), 1e-30))
        if not decibels >= networks.FP32_DECIBELS:
            raise SystemExit(f"{name}: Lamina on {target} is only within {decibels:.0f} dB of ONNX Runtime")
        times = race(Entrant(lambda: (model(there), queue.finish()), lambda: model(x))._asdict())  # noqa: B023
        cells = (*(f"{1e3 * t:10.3f}" for t in times.values()), f"{macs / times['resident'] / 1e9:10.1f}")
        print(f"{name:20}", *cells, f"{decibels:10.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="programs and networks to run (default: all)")
    parser.add_argument("--target", default="opencl", help="opencl, opencl:N, or either with :gpu or :cpu")
    parser.add_argument("--size", choices=SIZES, default="hd")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    options = parser.parse_args()
    if unknown := set(options.names) - {*(case.name for case in CASES), *NETWORKS}:
        parser.error(f"there is no program or network {', '.join(sorted(unknown))}")
    keep_freed_memory()
    os.environ.setdefault("POCL_AFFINITY", "1")  # or its threads, which all entrants use, often wake on one core
    with tempfile.TemporaryDirectory() as folder:
        queue = lamina.opencl_queue(options.target)
        choose_for_peers(queue.device, folder)
        if cases := [case for case in CASES if case.name in options.names or not options.names]:
            time_programs(cases, options, queue, Path(folder))
        if names := [name for name in NETWORKS if name in options.names or not options.names]:
            time_networks(names, options.target, Path(folder))


if __name__ == "__main__":
    try:
        main()
    except lamina.Error as problem:
        raise SystemExit(str(problem)) from None
