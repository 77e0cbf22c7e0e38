"""Times Lamina beside ONNX Runtime and OpenVINO on the same networks, in one process, after checking its results."""

import argparse
import logging
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from types import SimpleNamespace
from typing import Any, NamedTuple

os.environ.update(ORT_DISABLE_TELEMETRY="1", CI="true")  # or both peers send usage reports as they are imported

import numpy as np
import onnx
import onnxruntime as ort
import openvino as ov
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

import lamina
from matmul import least_times, peak_loop

THREADS = len(os.sched_getaffinity(0))
FP32_DECIBELS = 80  # admits Winograd's rounding, refuses bf16's
INT8_SLACK_DECIBELS = 3  # how much noisier than ONNX Runtime's int8 Lamina's may be
CALIBRATION_BATCHES = 16

Model = Callable[[np.ndarray], np.ndarray]


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...]


class Graph:
    """An ONNX graph as exporters write it: NCHW, batch norms folded away. Its weights keep activations near 1."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random, self.macs = np.random.default_rng(0), 0

    def op(self, kind: str, inputs: Sequence[Value], shape: Sequence[int] = (), **attributes: Any) -> Value:
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [value.name for value in inputs], [name], name, **attributes))
        return Value(name, tuple(shape) or inputs[0].shape)

    def constant(self, data: Any) -> Value:
        self.weights.append(numpy_helper.from_array(np.asarray(data, np.float32), f"w{len(self.weights)}"))
        return Value(self.weights[-1].name, np.shape(data))

    def linear(self, kind: str, x: Value, kernel: Sequence[int], shape: Sequence[int], act: str, **more: Any) -> Value:
        fan_in = math.prod(kernel[1:])
        self.macs += fan_in * math.prod(shape)
        deviation = math.sqrt({"relu": 2, "relu6": 2, "none": 1, "residual": 0.1}[act] / fan_in)
        weights = (self.random.normal(0, deviation, kernel), self.random.normal(0, 0.05, kernel[0]))
        y = self.op(kind, [x, *map(self.constant, weights)], shape, **more)
        if act == "relu6":
            return self.op("Clip", [y, self.constant(0), self.constant(6)])
        return self.op("Relu", [y]) if act == "relu" else y

    def conv(
        self, x: Value, width: int, size: int, stride: int = 1, act: str = "relu", groups: int = 1, padded: bool = True
    ) -> Value:
        pad = size // 2 if padded else 0
        shape = (x.shape[0], width, *((extent + 2 * pad - size) // stride + 1 for extent in x.shape[2:]))
        return self.linear(
            "Conv",
            x,
            (width, x.shape[1] // groups, size, size),
            shape,
            act,
            kernel_shape=[size] * 2,
            strides=[stride] * 2,
            pads=[pad] * 4,
            group=groups,
        )

    def dense(self, x: Value, width: int, act: str = "none") -> Value:
        if len(x.shape) > 2:
            x = self.op("Flatten", [x], (x.shape[0], math.prod(x.shape[1:])))
        return self.linear("Gemm", x, (width, x.shape[1]), (x.shape[0], width), act, transB=1)

    def pool(self, x: Value, size: int = 2) -> Value:
        return self.op(
            "MaxPool",
            [x],
            (*x.shape[:2], *(extent // 2 for extent in x.shape[2:])),
            kernel_shape=[size] * 2,
            strides=[2, 2],
            pads=[(size - 1) // 2] * 4,
        )

    def classify(self, x: Value) -> Value:
        return self.dense(self.op("GlobalAveragePool", [x], (*x.shape[:2], 1, 1)), 1000)

    def save(self, x: Value, y: Value, path: Path) -> None:
        ends = [helper.make_tensor_value_info(end.name, onnx.TensorProto.FLOAT, end.shape) for end in (x, y)]
        graph = helper.make_graph(self.nodes, path.stem, ends[:1], ends[1:], self.weights)
        onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


def resnet(g: Graph, x: Value, depths: Sequence[int], bottleneck: bool) -> Value:
    x = g.pool(g.conv(x, 64, 7, 2), 3)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width, stride = 64 << stage, 2 if stage and not block else 1
            y = g.conv(g.conv(x, width, 1) if bottleneck else x, width, 3, stride)
            y = g.conv(y, 4 * width, 1, act="residual") if bottleneck else g.conv(y, width, 3, act="residual")
            skip = x if x.shape == y.shape else g.conv(x, y.shape[1], 1, stride, "none")
            x = g.op("Relu", [g.op("Add", [y, skip])])
    return g.classify(x)


def mobilenet_v2(g: Graph, x: Value) -> Value:
    x = g.conv(x, 32, 3, 2, "relu6")
    for width, depth, stride in ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)):
        for block in range(depth):
            y = x if width == 16 else g.conv(x, 6 * x.shape[1], 1, act="relu6")
            y = g.conv(y, y.shape[1], 3, 1 if block else stride, "relu6", groups=y.shape[1])
            x = g.op("Add", [g.conv(y, width, 1, act="residual"), x]) if block else g.conv(y, width, 1, act="none")
    return g.classify(g.conv(x, 1280, 1, act="relu6"))


def vgg16(g: Graph, x: Value) -> Value:
    for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            x = g.conv(x, width, 3)
        x = g.pool(x)
    return g.dense(g.dense(x, 512, "relu"), 10)


def lenet(g: Graph, x: Value) -> Value:
    x = g.pool(g.conv(g.pool(g.conv(x, 6, 5)), 16, 5, padded=False))
    return g.dense(g.dense(g.dense(x, 120, "relu"), 84, "relu"), 10)


def unet(g: Graph, x: Value, width: int = 16) -> Value:
    x = g.conv(g.conv(x, width, 3), width, 3)
    if width < 128:
        y = unet(g, g.pool(x), 2 * width)
        y = g.op(
            "Resize",
            [y, Value("", ()), g.constant([1, 1, 2, 2])],
            (*y.shape[:2], *x.shape[2:]),
            mode="nearest",
            nearest_mode="floor",
            coordinate_transformation_mode="asymmetric",
        )
        x = g.conv(g.conv(g.op("Concat", [x, y], (x.shape[0], 3 * width, *x.shape[2:]), axis=1), width, 3), width, 3)
    return g.conv(x, 3, 1, act="none") if width == 16 else x


NETWORKS: dict[str, tuple[Callable[[Graph, Value], Value], tuple[int, ...]]] = {
    "resnet18": (partial(resnet, depths=(2, 2, 2, 2), bottleneck=False), (1, 3, 224, 224)),
    "resnet50": (partial(resnet, depths=(3, 4, 6, 3), bottleneck=True), (1, 3, 224, 224)),
    "mobilenet_v2": (mobilenet_v2, (1, 3, 224, 224)),
    "unet": (unet, (1, 3, 256, 256)),
    "vgg16": (vgg16, (1, 3, 32, 32)),
    "vgg16_batch32": (vgg16, (32, 3, 32, 32)),
    "lenet": (lenet, (1, 1, 28, 28)),
}


def picture(shape: Sequence[int], seed: int) -> np.ndarray:
    """Noise at four scales. On white noise alone, a random classifier gives nearly the same answer to every input."""
    random, (n, c, h, w) = np.random.default_rng(seed), shape
    grids = (random.normal(0, 0.5, (n, c, k, k)) for k in (1, 4, h // 4, h))
    y, x = np.indices((h, w))
    return np.asarray(sum(g[..., y * g.shape[2] // h, x * g.shape[3] // w] for g in grids), np.float32, order="C")


def load_onnxruntime(path: Path) -> Model:
    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda x: session.run(None, {"x": x})[0]


def load_openvino(path: Path) -> Model:
    """Without the precision hint, OpenVINO computes an fp32 model in bf16 where the CPU has it."""
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": THREADS,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    request = ov.Core().compile_model(path, "CPU", config).create_infer_request()
    return lambda x: request.infer(x, share_inputs=True, share_outputs=True)[0]


def load_lamina(path: Path, target: str) -> Model:
    return lamina.load(path, target=target, threads=THREADS)


def quantized(path: Path, shape: Sequence[int]) -> tuple[Path, Path]:
    """The model as ONNX Runtime quantizes it, for both peers, and as Lamina does."""
    batches = [picture(shape, 100 + k) for k in range(CALIBRATION_BATCHES)]
    theirs, ours = path.with_suffix(".qdq.onnx"), path.with_suffix(".mlir")
    reader: Any = SimpleNamespace(get_next=partial(next, ({"x": x} for x in batches), None))
    logging.getLogger().setLevel(logging.ERROR)  # it suggests folding batch norms, and there are none
    quantize_static(path, theirs, reader, QuantFormat.QDQ, per_channel=True, activation_type=QuantType.QUInt8)
    lamina.quantize(lamina.load(path), batches).save(ours)
    return theirs, ours


def race(runs: dict[str, Callable[[], Any]], rounds: int = 5, seconds: float = 0.1) -> dict[str, float]:
    """Each entrant's best round, where a round is the median of a burst of calls. Entrants take turns."""
    best = dict.fromkeys(runs, math.inf)
    for name, run in [*runs.items()] * rounds:
        for _ in range(100):  # waits until the process is idle: the previous entrant's workers have stopped spinning
            used = time.process_time()
            time.sleep(0.02)
            if time.process_time() - used < 0.002:
                break
        ticks = [time.perf_counter()]
        while len(ticks) <= 5 or ticks[-1] < ticks[0] + seconds:
            run()
            ticks.append(time.perf_counter())
        best[name] = min(best[name], float(np.median(np.diff(ticks))))
    return best


def saved(name: str, folder: Path, shape: tuple[int, ...] = ()) -> tuple[Path, int]:
    """The model's file, and how many multiply-adds it has."""
    x, graph, path = Value("x", shape or NETWORKS[name][1]), Graph(), folder / f"{name}.onnx"
    graph.save(x, NETWORKS[name][0](graph, x), path)
    return path, graph.macs


def signal_to_noise(model: Model, tests: Sequence[np.ndarray], want: np.ndarray) -> float:
    got = np.array([np.array(model(x)) for x in tests])
    noise = float(np.sum((got - want) ** 2) / np.sum(want**2)) if got.shape == want.shape else math.nan
    return -10 * math.log10(noise) if noise else math.inf


def checked_models(
    path: Path, shape: Sequence[int], is_int8: bool, target: str
) -> tuple[dict[str, Model], dict[str, float], dict[str, float]]:
    """Each entrant, the seconds to its first result, and that result's decibels over its noise."""
    tests = [picture(shape, k) for k in range(4)]
    want = np.array([*map(load_onnxruntime(path), tests)], np.float64)
    theirs, ours = quantized(path, shape) if is_int8 else (path, path)
    loaders = {
        "onnxruntime": partial(load_onnxruntime, theirs),
        "openvino": partial(load_openvino, theirs),
        "lamina": partial(load_lamina, ours, target),
    }
    if target != "cpu":  # it cannot be held to fewer instructions
        del loaders["onnxruntime"]
    models, first, decibels = {}, {}, {}
    for entrant, load in loaders.items():
        start = time.perf_counter()
        models[entrant] = load()
        models[entrant](tests[0])
        first[entrant] = time.perf_counter() - start
        decibels[entrant] = signal_to_noise(models[entrant], tests, want)
    least = signal_to_noise(load_onnxruntime(theirs), tests, want) - INT8_SLACK_DECIBELS if is_int8 else FP32_DECIBELS
    if not decibels["lamina"] >= least:
        raise SystemExit(f"{path.stem}: Lamina is {decibels['lamina']:.1f} dB from exact, under {least:.1f}")
    return models, first, decibels


def measure(name: str, folder: Path, peak: float, options: argparse.Namespace) -> dict[str, float]:
    """Prints a row for each entrant and returns its seconds per call. 'first s' starts cold, after quantizing."""
    (path, macs), x = saved(name, folder), picture(NETWORKS[name][1], 0)
    models, first, decibels = checked_models(path, x.shape, options.int8, options.target)
    times = race({entrant: partial(model, x) for entrant, model in models.items()})
    for entrant, seconds in times.items():
        speed = f"{1e3 * seconds:9.4f} {macs / 1e9 / seconds:8.1f} {macs / seconds / peak:8.0%}"
        print(f"{name:14} {entrant:12} {speed} {first[entrant]:8.2f} {decibels[entrant]:8.1f}", flush=True)
    return times


def footprints(name: str, folder: Path) -> None:
    """Prints the time to load the model and the peak memory of a process that runs it."""
    path = str(saved(name, folder)[0])
    loads = {
        "onnxruntime": f"import onnxruntime; session = onnxruntime.InferenceSession({path!r}); "
        "f = lambda x: session.run(None, dict(x=x))",
        **dict.fromkeys(("lamina, cold", "lamina, cached"), f"import lamina; f = lamina.load({path!r})"),
    }
    for entrant, load in loads.items():
        script = f"""
import time; start = time.perf_counter(); {load}; seconds = time.perf_counter() - start
import numpy; f(numpy.zeros({NETWORKS[name][1]}, 'f4'))
peak = next(int(line.split()[1]) for line in open('/proc/self/status') if line.startswith('VmHWM'))
print(f'loads in {{seconds:5.2f}} s, peak memory {{peak >> 10}} MiB')"""
        print(f"{name:14} {entrant:15}", subprocess.check_output([sys.executable, "-c", script], text=True), end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NETWORKS)} (default: all)")
    parser.add_argument("--memory", action="store_true", help="measure loading and memory instead")
    parser.add_argument("--int8", action="store_true", help="quantize each model first")
    parser.add_argument(
        "--avx2",
        dest="target",
        action="store_const",
        const="cpu:haswell",
        default="cpu",
        help="hold Lamina and OpenVINO to AVX2",
    )
    options = parser.parse_args()
    if options.target != "cpu":
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    if unknown := set(options.names) - set(NETWORKS):
        parser.error(f"unknown networks: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LAMINA_CACHE_DIR"] = folder
        if options.memory:
            for name in options.names or NETWORKS:
                footprints(name, Path(folder))
            return
        loop, operations = peak_loop()
        peak = THREADS * operations / 2 / least_times(loop)[0]
        columns = (f"{column:>8}" for column in ("ms", "GMAC/s", "of peak", "first s", "SNR dB"))
        print(f"{THREADS} threads, peak {peak / 1e9:.0f} GMAC/s".ljust(28), *columns)
        rows = {name: measure(name, Path(folder), peak, options) for name in options.names or NETWORKS}
    gains = {name: min(row[peer] for peer in row if peer != "lamina") / row["lamina"] for name, row in rows.items()}
    if "lenet" in gains:  # it measures overhead, and would swamp the mean
        print(f"speed-up on lenet: {gains.pop('lenet'):.2f}")
    if found := list(gains.values()):
        print(f"speed-up over the better peer, geomean (worst): {geometric_mean(found):.2f} ({min(found):.2f})")


if __name__ == "__main__":
    main()
