"""Builds the module: a function for the entry point, and one for each specialization of what it calls."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, Region, SSAValue

from lamina.dialects import facts, image, labels
from lamina.dialects.directives import Directive, Kind, set_directives
from lamina.frontends.lam import calls, interface, shapes, syntax
from lamina.frontends.lam.emitter import Emitter
from lamina.frontends.lam.expressions import Evaluator, example_indices
from lamina.frontends.lam.limits import Budget
from lamina.frontends.lam.scopes import Family, Network, Pipeline, Scope
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.stages import Stage
from lamina.frontends.lam.statements import Body
from lamina.frontends.lam.values import Array, Computed, Constant, Origin, Scalar, Shape
from lamina.scalars import I64, Element
from lamina.signature import Parameter, Signature
from lamina.wording import closest

if TYPE_CHECKING:
    from lamina.frontends.lam.networks.functions import Networks


class Program:
    """`files` gains the digest of each file of weights that is read, and of each model."""

    def __init__(
        self,
        entry: Pipeline | Network,
        schedules: Mapping[tuple[Pipeline, str], list[Directive]],
        files: dict[str, str],
    ) -> None:
        self.budget = Budget()
        self.messages: dict[str, int] = {}
        self.schedules = schedules
        self.files = files
        self._entry = entry
        self._functions: list[func.FuncOp] = []
        self._symbols = {entry.definition.name.text}
        self._instances: dict[tuple[Pipeline, tuple[Element, ...]], tuple[str, int]] = {}

    @cached_property
    def networks(self) -> "Networks":
        from lamina.frontends.lam.networks.functions import Networks

        return Networks(self)

    def build(self, types: Mapping[str, Element], sizes: Mapping[str, int]) -> ModuleOp:
        if isinstance(self._entry, Network):
            entry, signature = self.networks.function(self._entry, sizes)
            function = None
        else:
            function = _Function(self, self._entry, types, sizes)
            signature = function.signature()
            entry = function.build(signature.name, None)
        module = ModuleOp([*self._functions, entry])
        if function:
            function.put_schedules(module)
        facts.put(module, facts.LEVEL, "tensor" if "networks" in vars(self) else "image")
        facts.put(module, facts.SIGNATURE, signature.to_data())
        facts.put(module, facts.ERRORS, list(self.messages))
        return module

    def call(
        self, evaluate: Evaluator, callee: Pipeline | Network, node: syntax.Call, labels: Sequence[str], scope: Scope
    ) -> list[Array]:
        if isinstance(callee, Network):
            return self.networks.run(evaluate, callee, node, labels, scope)
        return calls.call(evaluate, self.instantiate, callee, node, labels, scope)

    def signature(self, pipeline: Pipeline, types: Mapping[str, Element]) -> Signature:
        return _Function(self, pipeline, types, {}).signature()

    def add(self, function: func.FuncOp) -> None:
        """Makes it a private function of the module, under a new name if its own is taken."""
        function.sym_name = StringAttr(self._new_symbol(function.sym_name.data))
        function.sym_visibility = StringAttr("private")
        self._functions.append(function)

    def _new_symbol(self, stem: str) -> str:
        symbol = next(name for n in count() if (name := f"{stem}_{n}" if n else stem) not in self._symbols)
        self._symbols.add(symbol)
        return symbol

    def instantiate(self, pipeline: Pipeline, types: Mapping[str, Element], span: Span) -> str:
        """The name of the pipeline's function. Every call counts in full, since later passes inline it."""
        key = pipeline, tuple(types.values())
        if key in self._instances:
            symbol, terms = self._instances[key]
            self.budget.spend(span, terms)
            return symbol
        symbol = self._new_symbol("_".join([pipeline.definition.name.text, *(t.name for t in types.values())]))
        before = self.budget.spent
        with self.budget.nested(span):
            function = _Function(self, pipeline, types, {})
            self._functions.append(function.build(symbol, "private"))
        function.put_schedules(self._functions[-1])
        self._instances[key] = symbol, self.budget.spent - before
        return symbol


class _Function:
    """A pipeline with its parameters bound, ready for its statements."""

    def __init__(
        self, program: Program, pipeline: Pipeline, types: Mapping[str, Element], fixed: Mapping[str, int]
    ) -> None:
        self._program, self._pipeline, self._definition = program, pipeline, pipeline.definition
        self._fixed = fixed
        self._emit = emit = Emitter(program.messages)
        self._evaluate = Evaluator(emit, program.budget)
        self._scope = scope = Scope(pipeline.scope, types.items())
        self._arguments: dict[str, SSAValue] = {}
        self._stages: dict[str, Stage] = {}
        for parameter in self._definition.parameters:
            name, rank = parameter.name.text, len(parameter.type.extents)
            element = shapes.element_of(parameter.type.element, scope)
            shapes.check_axes(rank, parameter.type.span)
            self._arguments[name] = value = emit.argument(name, image.ArrayType.of(element, rank) if rank else element)
            stage = self._add(parameter, is_input=True)
            stage.final = None if rank else Computed(value, Origin.arguments, element)
        self._sizes = [size for size in interface.sizes(pipeline) if size not in fixed]
        self._arguments.update((size, emit.argument(size, I64)) for size in self._sizes)
        scope.names.update((size, Computed(self._arguments[size], Origin.arguments)) for size in self._sizes)
        scope.names.update((size, Constant(extent, I64, literal=False)) for size, extent in fixed.items())
        for parameter in self._definition.parameters:
            stage, shape = self._stages[parameter.name.text], self._declare(parameter)
            stage.final = stage.final or emit.shaped(stage.label, self._arguments[stage.label], shape)
        for output in self._definition.outputs:
            self._add(output, is_input=False)
            self._check_not_from_body(output.type.extents)
            self._declare(output)

    def _check_not_from_body(self, extents: Sequence[syntax.Expression]) -> None:
        targets = (each.target for each in self._definition.body if isinstance(each, syntax.Assignment))
        later = {syntax.name_of(target).text for target in targets}
        for name in (extent for extent in extents if isinstance(extent, syntax.Name)):
            if name.text in later and self._scope.find(name.text) is None:
                raise name.span.error(
                    f"`{name.text}` is defined in the body, so the signature cannot use it",
                    "write its formula here, or make that a `def` which both places call",
                )

    def _add(self, parameter: syntax.Parameter, is_input: bool) -> Stage:
        name = parameter.name.text
        if name in self._scope.names:
            raise parameter.span.error(f"`{name}` is also a type variable", "rename one of them")
        self._scope.names[name] = self._stages[name] = Stage(name, parameter.span, self._emit.root, is_input=is_input)
        return self._stages[name]

    def _declare(self, parameter: syntax.Parameter) -> Shape:
        stage = self._stages[parameter.name.text]
        stage.shape = shapes.shape_of(self._evaluate, stage.label, parameter.type, self._scope)
        for extent in stage.shape.extents:
            shapes.assume_valid_extent(self._emit, extent)
        return stage.shape

    def signature(self) -> Signature:
        names = {value: name for name, value in self._arguments.items()}

        def described(parameter: syntax.Parameter) -> Parameter:
            shape = self._stages[parameter.name.text].shape
            assert shape
            extents = tuple(shapes.formula(extent, names, parameter.span) for extent in shape.extents)
            default = interface.default(self._pipeline, parameter, shape.element, self._program.budget)
            return Parameter(parameter.name.text, shape.element, extents, default and default.number)

        parameters, outputs = self._definition.parameters, self._definition.outputs
        name = self._definition.name.text
        return Signature(name, tuple(map(described, parameters)), tuple(map(described, outputs)), tuple(self._sizes))

    def build(self, symbol: str, visibility: str | None) -> func.FuncOp:
        Body(self._evaluate, self._program.call, self._scope).run(self._definition.body, self._scope)
        results: dict[SSAValue, None] = {}
        for output in self._definition.outputs:
            array = self._defined(self._stages[output.name.text]).use_as_array(self._emit, output.span)
            value = array.value
            if value in results or self._is_given(value):
                value = self._emit.copy(array.label, array, image.array_type(value).element)
            results[value] = None
        self._emit.add(func.ReturnOp(*results))
        block = self._emit.root.block
        return func.FuncOp(symbol, (block.arg_types, [value.type for value in results]), Region(block), visibility)

    def put_schedules(self, holder: Operation) -> None:
        """Once the function is built."""
        for device, attribute in facts.SCHEDULES.items():
            if directives := self._program.schedules.get((self._pipeline, device)):
                set_directives(holder, self._resolved(directives), attribute)

    def _resolved(self, directives: list[Directive]) -> list[Directive]:
        """With the labels and the sizes that its ops have."""
        found = self._scope.names.values()
        stages = [s for each in found for s in (each.members.values() if isinstance(each, Family) else [each])]
        arrays = {s.label: s.draft or s.final for s in stages if isinstance(s, Stage)}
        own = {op.label.data for op in self._emit.root.block.walk() if isinstance(op, image.StageOp | image.ShapedOp)}

        def holder(label: str) -> str:
            if label not in own and isinstance(array := arrays.get(label), Array):
                op = image.origin(array.value).owner
                if isinstance(op, image.StageOp | image.ShapedOp | image.TableOp):
                    return op.label.data.removesuffix(f".{labels.NARROWED}")
            return label

        def sized(directive: Directive) -> Directive:
            pairs = zip(directive.args, directive.kinds or (), strict=True)
            return directive._replace(args=tuple(self._fixed.get(str(a), a) if k is Kind.size else a for a, k in pairs))

        unstored = {label for label, array in arrays.items() if isinstance(array, Scalar)} - own
        return [sized(each.relabeled(holder)) for each in directives if each.stage not in unstored]

    def _is_given(self, array: SSAValue) -> bool:
        """Whether the array is an input or a table, whose storage an output cannot share."""
        op = array.owner
        return isinstance(op, image.TableOp) or (isinstance(op, image.ShapedOp) and op.source.owner is op.parent)

    def _defined(self, output: Stage) -> Stage:
        if output.is_defined:
            return output
        unused = (name for name, stage in self._scope.names.items() if isinstance(stage, Stage) and not stage.first_use)
        target = f"{output.label}[{example_indices(output.rank)}]" if output.rank else output.label
        help = f"write `{target} = ...`, outside any `repeat`"
        if similar := closest(output.label, (name for name in unused if name not in self._stages)):
            help = f"nothing uses `{similar}`: did you mean `{output.label}` there?"
        raise output.span.error(f"the output `{output.label}` is never defined", help)
