"""The pass that leaves the `tensor` level."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.dialects import blobs, facts, image, labels
from lamina.dialects.blobs import Blob
from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.ops import LayerOp, RunOp, layer_of
from lamina.dialects.tensor.requirements import Requirement
from lamina.dialects.tensor.types import Type, as_arguments, shape_of, sizes_in, type_of
from lamina.errors import Error, diagnostic
from lamina.passes import ops
from lamina.passes.tensor.groups import Group, grouped
from lamina.passes.tensor.kernels.checks import write_index_check
from lamina.passes.tensor.kernels.choice import chained, write_elements, write_kernel
from lamina.passes.tensor.kernels.elements import Elements
from lamina.passes.tensor.kernels.kernel import Kernel
from lamina.passes.tensor.rewriting import layers_in, networks, operands_of
from lamina.scalars import BOOL, MAX_EXTENT, Element
from lamina.target import Target

_LIKELY_EXTENT = 256  # of an image; a batch is likely to be 1


class TensorToImagePass(ModulePass):
    """Fuses each network's layers into groups, and makes it a pipeline that launches a kernel for each.

    A kernel is a module of `image` stages, scheduled for the target, whose weights are packed for its loops. Groups
    that differ only in their weights share one.
    """

    name = "tensor-to-image"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = _Program(op)
        for network in networks(op):
            old = layers_in(network)
            try:
                Rewriter.replace_op(network, _Launcher(program, network).function())
            except OverflowError as problem:
                cause = f"the network `{network.sym_name.data}` has too many open sizes: {problem}"
                raise Error(diagnostic(cause, help="fix some of them with `sizes`")) from None
            for layer in old:
                layer.release()
        for run in [each for each in op.walk() if isinstance(each, RunOp)]:
            call = func.CallOp(run.callee, run.inputs, run.result_types)
            call.attributes, call.location = run.attributes, run.location
            Rewriter.replace_op(run, call)
        facts.put(op, facts.ERRORS, [*program.errors])
        facts.put(op, facts.LEVEL, "image")


class _Program:
    def __init__(self, module: ModuleOp) -> None:
        self.module, self.errors = module, list[str](facts.get(module, facts.ERRORS, []))
        self._names: dict[object, str] = {}
        self._taken = labels.Names()

    def target_of(self, device: str | None) -> Target:
        if device is None:
            return facts.target(self.module)
        if not (data := facts.get(self.module, facts.TARGETS, {}).get(device)):
            cause = f"the module has layers on `{device}`, but its `{facts.TARGETS}` does not describe that device"
            raise Error(diagnostic(cause, help="`lamina compile --map NODE=DEVICE --emit tensor` prints both"))
        return Target.from_data(data)

    def name_of(self, kernel: Kernel, algorithm: str) -> str:
        """The kernel joins the module, unless an equal one has."""
        if (key := (kernel.target, kernel.identity)) not in self._names:
            self._names[key] = name = self._taken.new(f"kernel.{algorithm}")
            self.module.body.block.add_op(kernel.module(name))
        return self._names[key]


class _Launcher:
    def __init__(self, program: _Program, network: func.FuncOp) -> None:
        self.program, self.network = program, network
        inputs = [*map(type_of, network.args)]
        sizes = sizes_in(inputs)
        self.block = Block(arg_types=as_arguments(inputs, len(sizes)))
        self.numbers = dict[object, SSAValue](zip(sizes, self.block.args[len(inputs) :], strict=True))
        batches = {name for type in inputs for extent in type.shape[:1] for name in dims.names_in(extent)}
        self.likely_sizes = {name: 1 if name in batches else _LIKELY_EXTENT for name in sizes}
        self.arrays: dict[SSAValue | str, SSAValue] = {}  # for each stored tensor, and for weights by name
        self.required: set[object] = set()
        self.devices: dict[str, str] = facts.get(network, facts.DEVICES, {})
        self.device: str | None = next(iter(self.devices.values()), None)  # that of the layer at hand
        for name, size in self.numbers.items():
            ops.name_after(size, str(name))

    def function(self) -> func.FuncOp:
        every_layer, end = layers_in(self.network), self.network.get_return_op()
        for op in every_layer:
            for requirement in op.requirements:
                self.require(requirement, op.label)
        for tensor, argument in zip(self.network.args, self.block.args, strict=False):
            argument.name_hint, label = tensor.name_hint, tensor.name_hint or "input"
            self.arrays[tensor] = (self.shaped if shape_of(tensor) else self.boxed)(label, argument, type_of(tensor))
        chains = self.chains(every_layer)
        for op in every_layer:
            self.device = self.device_of(op) if op.operands else self.device
            if isinstance(op.layer, layers.Gather):
                self.check_indices(op, op.layer)
            if isinstance(op.layer, layers.Pipeline):
                self.call(op, op.layer)
            elif chain := chains.get(op):
                kernel, label = self.new_kernel(), (chain[-1].anchor or op).label
                launch = self.launch(kernel, write_kernel(kernel, chain), op.type, label)
                self.arrays[op.result] = launch.result
                facts.put(launch, facts.LAYERS, [*dict.fromkeys(m.label for group in chain for m in group.members)])
        results = [self.exactly(tensor) for tensor in (end.operands if end else ())]
        self.block.add_op(func.ReturnOp(*results))
        types = self.block.arg_types, [result.type for result in results]
        return func.FuncOp(self.network.sym_name.data, types, Region(self.block), self.network.sym_visibility)

    def device_of(self, op: LayerOp) -> str | None:
        return self.devices.get(op.label) or next(iter(self.devices.values()), None)

    def chains(self, every_layer: Sequence[LayerOp]) -> dict[LayerOp, list[Group]]:
        groups, found = grouped(every_layer, self.device_of), dict[LayerOp, list[Group]]()
        for self.device in dict.fromkeys(self.device_of(group.last) for group in groups):
            found |= chained(self.new_kernel(), [g for g in groups if self.device_of(g.last) == self.device])
        return found

    def add(self, op: Operation) -> SSAValue:
        if self.device and isinstance(op, image.LaunchOp | func.CallOp):
            facts.put(op, facts.DEVICE, self.device)
        self.block.add_op(op)
        return op.results[0]

    def number(self, dim: Dim) -> SSAValue:
        def leaf(part: int | str) -> SSAValue:
            if part not in self.numbers:
                self.numbers[part] = self.add(ops.constant(int(part), i64))
            return self.numbers[part]

        def combine(operation: str, a: SSAValue, b: SSAValue) -> SSAValue:
            if (operation, a, b) not in self.numbers:
                self.numbers[operation, a, b] = self.add(image.scalar(operation, a, b))
            return self.numbers[operation, a, b]

        return dims.folded(dim, leaf, combine)

    def require(self, needed: Requirement, label: str) -> None:
        lo, hi = dims.bounds(needed.left - needed.right)
        if needed[:3] not in self.required and not (hi <= 0 and (lo == 0 or needed.test == "le")):
            if lo > 0:
                raise Error(needed.failure(label))
            self.required.add(needed[:3])
            holds = self.add(image.scalar(needed.test, self.number(needed.left), self.number(needed.right)))
            self.fail_unless(holds, needed.failure(label))

    def fail_unless(self, condition: SSAValue, message: str) -> None:
        self.block.add_op(image.AssertOp(condition, len(self.program.errors)))
        self.program.errors.append(message)

    def check_indices(self, op: LayerOp, layer: layers.Gather) -> None:
        x, indices = op.operands
        if 0 not in shape_of(indices):
            write_index_check(kernel := self.new_kernel(), indices, shape_of(x)[layer.axis])
            verdict = self.launch(kernel, "check", Type(BOOL, ()), op.label).result
            self.fail_unless(self.add(image.ReadOp(verdict, [])), layer.failure(op.label))

    def shaped(self, label: str, array: SSAValue, type: Type) -> SSAValue:
        return self.add(image.ShapedOp(label, array, [*map(self.number, type.shape)]))

    def boxed(self, label: str, scalar: SSAValue, type: Type) -> SSAValue:
        return self.add(image.StageOp(label, type.element, [], Block([image.YieldOp(scalar)])))

    def new_kernel(self) -> Kernel:
        module = self.program.module
        return Kernel(self.program.target_of(self.device), facts.get(module, facts.STRICT_FP, False), self.likely_sizes)

    def launch(self, kernel: Kernel, algorithm: str, result: Type, label: str) -> image.LaunchOp:
        count = dims.product(result.shape)
        for needed in (count, *kernel.sizes):
            self.require(Requirement("le", needed, MAX_EXTENT, f"at most {MAX_EXTENT:,} elements"), label)
        for source, shape in kernel.arrays:
            # An empty array can be read at 0 on its empty axes, but not with another's extents.
            if not isinstance(source, Blob) and isinstance(layer_of(source), layers.View):
                least, given = dims.minimum(count, 1), dims.product(shape)
                if given != count:
                    self.require(Requirement("le", least, given, "a reshaped operand that is not empty"), label)
        arrays = [self.stored(source) for source, _ in kernel.arrays]
        operands = [*arrays, *map(self.number, (*kernel.numbers, *kernel.sizes))]
        name, extents = self.program.name_of(kernel, algorithm), [*map(self.number, result.shape)]
        self.add(launch := image.LaunchOp(label, name, operands, extents, result.element))
        return launch

    def stored(self, source: SSAValue | str) -> SSAValue:
        """An array with the tensor's elements in row-major order, whatever its extents."""
        if isinstance(source, str):
            if source not in self.arrays:
                values = blobs.values_of(source)
                self.arrays[source] = self.add(image.WeightsOp(source, Element(values.dtype.name), values.size))
            return self.arrays[source]
        while source not in self.arrays and isinstance(layer_of(source), layers.View):
            (source,) = operands_of(source)
        if isinstance(layer := layer_of(source), layers.Weights):
            return self.stored(layer.blob)
        return self.arrays.get(source) or self.exactly(source)

    def exactly(self, tensor: SSAValue) -> SSAValue:
        """An array with the tensor's own extents."""
        if tensor not in self.arrays:
            op = tensor.owner
            assert isinstance(op, LayerOp)
            write_elements(Elements(kernel := self.new_kernel(), Group(op)), tensor)
            self.arrays[tensor] = self.launch(kernel, "copy", op.type, op.label).result
        return self.arrays[tensor]

    def call(self, op: LayerOp, layer: layers.Pipeline) -> None:
        def argument(tensor: SSAValue) -> SSAValue:
            array = self.exactly(tensor)
            if shape_of(tensor):
                return array
            match layer_of(tensor):
                case layers.Constant((value,), element) if not isinstance(value, dims.Size):
                    return self.add(ops.constant(value, ops.TYPES[element.reads_as]))
                case _:
                    return self.add(image.ReadOp(array, []))

        callee = next(
            f for f in self.program.module.ops if isinstance(f, func.FuncOp) and f.sym_name.data == layer.callee
        )
        arguments: Sequence[SSAValue] = [*map(argument, op.operands), *map(self.number, layer.sizes)]
        self.add(call := func.CallOp(layer.callee, arguments, callee.function_type.outputs.data))
        call.attributes[facts.NODE] = StringAttr(op.label if op.label.isidentifier() else layer.callee)
        self.arrays[op.result] = self.shaped(layer.callee, call.results[layer.output], op.type)
