"""Each reader's seeds and mutations; `read`, which gives None or what it accepts; and the later steps for that.

No machine code is run.
"""

import contextlib
import io
import json
import math
import shutil
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper

import lamina
from lamina import api, compiler, text
from lamina.dialects import blobs
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import type_of
from lamina.extensions import blame
from lamina.frontends.keras import building
from lamina.passes.cleanup.canonicalize import CanonicalizePass
from lamina.passes.cleanup.cse import CsePass
from lamina.runtime import cache, extents, memory
from lamina.runtime.artifact import Artifact, Template
from lamina.scalars import F32
from tests.fuzz import mutators, seeds
from tests.fuzz.mutators import damaged

CPU = "cpu:haswell"
TINY = 3
MOST_ELEMENTS = 10_000
MOST_OPS = 300


def _let_through(fault):
    raise fault


blame.check = _let_through  # or the parser and the verifier would call an unforeseen exception a malformed operation
building.MAX_WEIGHTS = 1 << 22  # a billion random weights rightly take long


def kept(make):
    """Seeds that are slow to make, which stay for the next run."""
    if not (folder := Path("seeds")).exists():
        made = [*make()]
        folder.mkdir()
        for number, data in enumerate(made):
            (folder / str(number)).write_bytes(data)
    return [path.read_bytes() for path in sorted(folder.iterdir())]


def request_for(path, content):
    Path(path).write_bytes(content)
    return api.request_for_file(path, None, CPU, False, None)


def accepted(request):
    """The request, with any type variables chosen, once it has been read; but None if later steps would take long."""
    with compiler.located(request):
        module = compiler.read(request)[0]
    if isinstance(module, Template):
        return accepted(request._replace(types=dict.fromkeys(module.variables, F32)))
    return request if is_small(module) else None


def is_small(module):
    types = [type_of(op.result) for op in module.walk() if isinstance(op, LayerOp)]
    counts = (math.prod(n if isinstance(n, int) else TINY for n in type.shape) for type in types)
    return sum(1 for _ in module.walk()) <= MOST_OPS and max(counts, default=0) <= MOST_ELEMENTS


def lower(request):
    compiler.emit(request, "vector", text.WeightsOutput("lowered.mlir"))


def save_and_read(request):
    expect_round_trip(compiler.settled(request))


def expect_round_trip(module):
    printed = text.print_module(module)
    for form in (printed, text.print_module(module, generic=True)):
        try:
            again = text.print_module(text.Document(form, "printed.mlir", allow_unregistered=True).module)
        except lamina.Error as refusal:
            raise AssertionError(f"what was printed is refused: {refusal}") from None
        assert again == printed, f"{printed}\ncame back as\n{again}"


def evaluate(request):
    """Only on small arrays, and only a network: a pipeline may rightly take for ever."""
    kernel = compiler.interpret(request._replace(target="reference"))[0]
    signature = kernel.signature
    sizes = dict.fromkeys(signature.sizes, np.int64(TINY))
    if signature.is_network and all(each.dense for each in signature.parameters):
        shapes = [extents.shape_of(each, sizes) for each in (*signature.parameters, *signature.outputs)]
        if all(math.prod(shape) <= MOST_ELEMENTS for shape in shapes):
            arrays = [np.ones(shape, p.element.dtype) for p, shape in zip(signature.parameters, shapes, strict=False)]
            kernel.call([array if array.ndim else array.item() for array in arrays], {}, None)


class Lam:
    later_steps = (save_and_read, evaluate, lower)

    def __init__(self):
        self.texts = seeds.texts(".lam", r"(pipeline|network|schedule) \w") + seeds.layer_specs()
        self.tokens = mutators.Tokens(self.texts)
        for path in (*(seeds.ROOT / "examples").glob("*.lam"), *(seeds.KERAS_FILES / "keras3").iterdir()):
            shutil.copy(path, path.name)  # for imports

    def seeds(self):
        return [each.encode() for each in self.texts]

    def mutate(self, data, rng):
        return self.tokens.mutated(data.decode(errors="replace"), rng).encode()

    def read(self, data):
        return accepted(request_for("input.lam", data))


def clean_up(request):
    module = text.Document(request.text, request.path, allow_unregistered=True).module
    compiler.run_passes(module, [CanonicalizePass(), CsePass()])
    expect_round_trip(module)


class Mlir(Lam):
    later_steps = (clean_up, lower)

    def __init__(self):
        self.texts = seeds.texts(".mlir", r'"?(func\.func|builtin\.module|module|llvm\.func|gpu\.module)\b')
        self.tokens = mutators.Tokens(self.texts)

    def seeds(self):
        """With Lamina's own levels, and in the generic form, which can say what the usual one cannot."""
        texts = [*self.texts]
        for source in seeds.texts(".lam", "pipeline ")[::4]:
            for level in ("image", "hpvm"):
                with contextlib.suppress(lamina.Error):
                    texts.append(compiler.emit(request_for("input.lam", source.encode()), level))
        for each in [*texts]:
            with contextlib.suppress(lamina.Error):
                texts.append(text.print_module(text.parse_module(each, "input.mlir"), generic=True))
        return [each.encode() for each in texts if len(each) < 5000]

    def read(self, data):
        request = request_for("input.mlir", data)
        expect_round_trip(text.Document(request.text, request.path, allow_unregistered=True).module)
        return request


class Onnx:
    later_steps = (save_and_read, evaluate, lower)

    def __init__(self):
        self.models = kept(lambda: [self._with_everything_else(), *seeds.onnx_models()])
        self.fields = mutators.Fields([*map(onnx.ModelProto.FromString, self.models)])

    @staticmethod
    def _with_everything_else():
        """A function, a sparse tensor and external data."""
        model = onnx.parser.parse_model("""
            <ir_version: 10, opset_import: ["": 18, "my": 1]>
            g (float[N, 2] x) => (float[N, 2] y) <float[2] w = ["location": "w.bin", "offset": "0", "length": "8"]> {
              s = Add(w, sparse)
              y = my.Leak <slope = 0.5> (x, s)
            }
            <domain: "my", opset_import: ["": 18]>
            Leak <slope> (a, b) => (c) { d = Mul(a, b)  c = LeakyRelu <alpha: float = @slope> (d) }""")
        values, places = helper.make_tensor("sparse", 1, [1], [2]), helper.make_tensor("places", 7, [1], [1])
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2]))
        Path("w.bin").write_bytes(bytes(8))
        return model.SerializeToString()

    def seeds(self):
        return self.models

    def mutate(self, data, rng):
        with contextlib.suppress(DecodeError, ValueError):
            if rng.random() < 0.95:
                self.fields.mutate(model := onnx.ModelProto.FromString(data), rng)
                return model.SerializeToString()
        return damaged(data, rng)

    def read(self, data):
        return accepted(request_for("input.onnx", data))


class Keras:
    """An input is an archive, or an HDF5 file with the description in an attribute."""

    later_steps = (save_and_read, evaluate)

    def __init__(self):
        self.files = kept(seeds.keras_models)
        self.values = mutators.Values([*map(self._description, self.files)])

    @staticmethod
    def _description(data):
        if data.startswith(b"PK"):
            return json.loads(zipfile.ZipFile(io.BytesIO(data)).read("config.json"))
        return json.loads(h5py.File(io.BytesIO(data)).attrs["model_config"])

    def seeds(self):
        return self.files

    def mutate(self, data, rng):
        with contextlib.suppress(Exception):  # an earlier change may have left nothing to unpack
            return (self._archive if data.startswith(b"PK") else self._hdf5)(data, rng)
        return rng.choice(self.files)

    def _archive(self, data, rng):
        if rng.random() < 0.03:
            return damaged(data[::-1], rng)[::-1]  # its directory is at the end
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = rng.choices(["config.json", "metadata.json", "model.weights.h5"], [30, 1, 2])[0]
        members[name] = (self._json if name.endswith(".json") else self._hdf5)(members[name], rng)
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return packed.getvalue()

    def _json(self, data, rng):
        return json.dumps(self.values.mutated(json.loads(data), rng)).encode()

    def _hdf5(self, data, rng):
        with h5py.File(packed := io.BytesIO(data), "r+") as file:
            file.visit((names := []).append)
            odd = rng.choice([np.zeros(2), np.int8(1), np.array([b"x"]), np.zeros(0), np.zeros(1, "i1,i1"), "\u00e9"])
            if "model_config" in file.attrs and rng.random() < 0.9:
                file.attrs["model_config"] = self._json(file.attrs["model_config"], rng).decode()
            elif (owner := file[rng.choice(["/", *names])]).attrs and rng.random() < 0.7:
                old = owner.attrs[key := rng.choice([*owner.attrs])]
                owner.attrs[key] = rng.choice([odd, np.atleast_1d(old)[1:], np.atleast_1d(old)[::-1]])
            else:
                shape = getattr(file[name := rng.choice(names)], "shape", ())
                del file[name]
                retyped = np.full(shape, rng.choice(mutators.FLOATS)).astype(rng.choice([">f8", "f2", "g", "c8", "S2"]))
                file[name] = rng.choice([odd, retyped, retyped, file["/"], h5py.SoftLink("/")])
        return packed.getvalue()

    def read(self, data):
        return accepted(request_for("input.keras", data))


class Saved:
    """An input is a saved program's text, a zero byte, and its weights file."""

    later_steps = (save_and_read, evaluate, lower)

    def __init__(self):
        self.programs = kept(self._programs)
        texts, files = zip(*(data.split(b"\0", 1) for data in self.programs), strict=True)
        self.tokens = mutators.Tokens([each.decode() for each in texts])
        self.values = mutators.Values([self._unpacked(file)[0] for file in files if file])

    @staticmethod
    def _programs():
        sources = [("input.lam", each.encode()) for each in (*seeds.layer_specs(), *seeds.texts(".lam", "schedule "))]
        for name, content in (*sources, *(("input.onnx", model) for model in seeds.onnx_models()[::4])):
            Path(name).write_bytes(content)
            (weights := Path("input.safetensors")).write_bytes(b"")
            with contextlib.suppress(lamina.Error):
                lamina.load(name, target="reference").save("input.mlir")
                if len(data := Path("input.mlir").read_bytes() + b"\0" + weights.read_bytes()) < 8000:
                    yield data

    @staticmethod
    def _unpacked(file):
        end = 8 + struct.unpack_from("<Q", file)[0]
        return json.loads(file[8:end]), file[end:]

    def seeds(self):
        return self.programs

    def mutate(self, data, rng):
        source, _, file = data.partition(b"\0")
        if not file or rng.random() < 0.7:
            return self.tokens.mutated(source.decode(errors="replace"), rng).encode() + b"\0" + file
        with contextlib.suppress(struct.error, ValueError):
            if rng.random() < 0.7:
                header, rest = self._unpacked(file)
                header = json.dumps(self.values.mutated(header, rng)).encode()
                return source + b"\0" + struct.pack("<Q", len(header)) + header + rest
        return source + b"\0" + damaged(file, rng)

    def read(self, data):
        source, _, file = data.partition(b"\0")
        Path("input.safetensors").write_bytes(file)
        module = compiler.settled(request := request_for("input.mlir", source))
        for _, name in blobs.holders(module):
            assert not isinstance(name, blobs.Blob) or blobs.Blob.of(name.values) == name, "altered weights were taken"
        return request if is_small(module) else None


class Cache:
    """An input is an entry's file. It is read under each seed's key, and must give what was stored or nothing."""

    later_steps = ()

    def __init__(self):
        sources = [
            "pipeline p(a: T[N]) -> (b: T[N]) { b[i] = a[i] }",
            "network n(x: f32[N, 2]) weights random(0) { Dense(2) }",
        ]
        entries = [compiler.build(request_for("input.lam", each.encode())).to_parts() for each in sources]
        self.entries = {cache.digest(source): parts for source, parts in zip(sources, entries, strict=True)}

    def seeds(self):
        for key, parts in self.entries.items():
            cache.write(key, parts)
            yield (cache.folder() / f"{key}.lamina").read_bytes()

    def mutate(self, data, rng):
        if rng.random() < 0.2:
            data = rng.choice([*self.seeds()])
        sizes, end, parts = data[32:].partition(b"\n")
        if rng.random() < 0.5:
            return damaged(data, rng)
        sizes, moved = sizes.split(), rng.choice(mutators.INTEGERS)
        with contextlib.suppress(ValueError, IndexError):
            k = rng.randrange(len(sizes))
            sizes[k : k + 1] = rng.choice([[], [b"%d" % moved], [b"%d" % (int(sizes[k]) - moved), b"%d" % moved]])
        return data[:32] + b" ".join(sizes) + end + parts

    def read(self, data):
        found = None
        for key, stored in self.entries.items():
            (cache.folder() / f"{key}.lamina").write_bytes(data)
            if (parts := cache.read(key)) is not None:
                assert [*map(bytes, parts)] == [*map(bytes, map(memory.as_bytes, stored))], "damage went unnoticed"
                found = Artifact.from_parts(parts)
        return found


TARGETS = {"lam": Lam, "mlir": Mlir, "onnx": Onnx, "keras": Keras, "saved": Saved, "cache": Cache}
