"""Checks expressions and emits their ops."""

from collections.abc import Hashable, Sequence
from functools import reduce

from lamina.dialects import image
from lamina.dialects.image import Reduction
from lamina.errors import Error
from lamina.extensions import added
from lamina.frontends.lam import added_functions, arithmetic, syntax
from lamina.frontends.lam.arguments import match_arguments, positional
from lamina.frontends.lam.emitter import Emitter
from lamina.frontends.lam.limits import MAX_MEDIAN_TERMS, Budget
from lamina.frontends.lam.scopes import Builtin, Family, Function, Network, Pipeline, Scope, Value, kind_of
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.stages import Stage
from lamina.frontends.lam.syntax import Expression
from lamina.frontends.lam.values import Array, Computed, Constant, Origin, Scalar, Table, TableEntry
from lamina.scalars import F64, I64, Element
from lamina.wording import counted, one_of

_NEED_A_TERM = (Reduction.min, Reduction.max, Reduction.median, Reduction.argmin, Reduction.argmax)
_INDEX_NAMES = ("z", "y", "x")


def example_indices(rank: int) -> str:
    return ", ".join(_INDEX_NAMES[-rank:] if rank <= len(_INDEX_NAMES) else (f"i{axis}" for axis in range(rank)))


def range_arguments(node: Expression) -> list[Expression]:
    """The start, stop and step of a `range(...)`."""
    if not (isinstance(node, syntax.Call) and node.callee.text == "range" and 1 <= len(node.arguments) <= 3):
        raise node.span.error("expected `range(stop)`, `range(start, stop)` or `range(start, stop, step)`")
    start = [syntax.Number(node.span, 0)] if len(node.arguments) == 1 else []
    return [*start, *positional(node), syntax.Number(node.span, 1)][:3]


def check_step(step: Scalar, span: Span) -> None:
    if isinstance(step, Constant) and step.number == 0:
        raise span.error("the step of a `range` cannot be 0")


def known_range(bounds: Sequence[Scalar]) -> range | None:
    numbers = [int(bound.number) for bound in bounds if isinstance(bound, Constant)]
    return range(*numbers) if len(numbers) == len(bounds) else None


def length(values: range) -> int:
    """Unlike `len`, this holds past 2**63."""
    return max(0, -((values.start - values.stop) // values.step))


class Evaluator:
    def __init__(self, emit: Emitter, budget: Budget) -> None:
        self.emit = emit
        self.budget = budget

    def value(self, node: Expression, scope: Scope) -> Value:
        with self.budget.nested(node.span):
            match node:
                case syntax.Name():
                    return self._used(scope.lookup(node), node.span)
                case syntax.Number():
                    return _literal(node.value, node.span)
                case syntax.Unary(operator="-", operand=syntax.Number(value=int(number))):
                    return _literal(-number, node.span)
                case syntax.Unary():
                    return arithmetic.unary(self.emit, node.operator, self.scalar(node.operand, scope), node.span)
                case syntax.Binary():
                    return self._binary(node, scope)
                case syntax.Comparison():
                    return self._comparison(node, scope)
                case syntax.Conditional():
                    return self._conditional(node, scope)
                case syntax.Subscript():
                    return self._subscript(node, scope)
                case syntax.Call():
                    return self._call(node, scope)
                case syntax.Reduce():
                    return self.reduce(self._reduction(node, scope), node, scope)
                case syntax.Rows():
                    raise node.span.error("a table cannot be written here", "name it at file level: `const T = [...]`")
                case syntax.Path():
                    raise node.span.error("only a schedule has dotted names", "values have no attributes")
                case syntax.Text() | syntax.Items() | syntax.Applied():
                    raise node.span.error("only a network can use text, tuples and layers")

    def scalar(self, node: Expression, scope: Scope) -> Scalar:
        return self.as_scalar(self.value(node, scope), node.span)

    def as_scalar(self, value: Value, span: Span) -> Scalar:
        if isinstance(value, Scalar):
            return value
        help = None
        if isinstance(value, Array | Table):
            if isinstance(value, Array) and not _rank(value):
                return self.emit.read(value, [])
            help = f"read one element, as in `{value.label}[{example_indices(_rank(value))}]`"
        raise span.error(f"expected a scalar, found {kind_of(value)}", help)

    def integer(self, node: Expression, scope: Scope, role: str) -> Scalar:
        return arithmetic.as_integer(self.emit, self.as_scalar(self.value(node, scope), node.span), role, node.span)

    def condition(self, node: Expression, scope: Scope) -> Scalar:
        return arithmetic.truth(self.emit, self.scalar(node, scope))

    def label(self, reference: syntax.Reference, scope: Scope) -> str:
        """A name, or a family's name with the member's numbers."""
        if isinstance(reference, syntax.Name):
            return reference.text
        numbers: list[str] = []
        for node in positional(reference):
            number = self.integer(node, scope, "the number of a family's member")
            if not isinstance(number, Constant):
                raise node.span.error(
                    f"the number of a member of `{reference.callee.text}` must be known at compile time",
                    f"a stage's indices go in square brackets: `{reference.callee.text}[...]`",
                )
            numbers.append(str(number.number))
        return f"{reference.callee.text}({', '.join(numbers)})"

    def bounds(self, node: Expression, scope: Scope) -> list[Scalar]:
        bounds: list[Scalar] = []
        for bound in range_arguments(node):
            bounds.append(self.integer(bound, scope, "a bound of `range`"))
        check_step(bounds[-1], node.span)
        return bounds

    def unrolled(self, loop: syntax.Loop, scope: Scope) -> range:
        values = known_range(self.bounds(loop.over, scope))
        if values is None:
            raise loop.over.span.error(
                "this `for` is unrolled, so its bounds must be known at compile time",
                "for a run-time loop use `repeat`, a reduction, or an update's `for` clause",
            )
        return values

    def open_range(self, name: syntax.Name, start: Scalar, stop: Scalar, step: Scalar) -> Computed:
        """Runs the rest of the current block for each value, which this gives."""
        emit = self.emit
        emit.frame.open_loop(name.span)
        error = None if isinstance(step, Constant) else emit.error(name.span.diagnostic("the step of a `range` is 0"))
        op = image.RangeOp(emit.value(start), emit.value(stop), emit.value(step), error)
        emit.frame.known.clear()  # each round of an update reads its stage afresh
        return Computed(emit.result(op, name.text), Origin.data)

    def open_clauses(self, clauses: Sequence[syntax.Clause], scope: Scope) -> list[range | None]:
        """Emits each clause, binding its name in `scope`, and gives the values of those that are known ranges."""
        ranges: list[range | None] = []
        for clause in clauses:
            if isinstance(clause, syntax.Filter):
                self.emit.add(image.FilterOp(self.emit.value(self.condition(clause.condition, scope))))
                ranges.append(None)
                continue
            if clause.name.text in scope.names:
                raise clause.name.span.error(f"two loops here are called `{clause.name.text}`", "rename one")
            bounds = self.bounds(clause.over, scope)
            scope.names[clause.name.text] = self.open_range(clause.name, *bounds)
            ranges.append(known_range(bounds))
        return ranges

    def indices(self, label: str, rank: int, nodes: Sequence[Expression], scope: Scope, span: Span) -> list[Scalar]:
        check_rank(label, rank, len(nodes), span)
        indices: list[Scalar] = []
        for node in nodes:
            indices.append(self.integer(node, scope, "an index"))
        return indices

    def reduce(self, kind: Reduction, node: syntax.Reduce, scope: Scope) -> Scalar:
        emit, scope = self.emit, Scope(scope)
        with emit.inside(emit.inner_frame()) as body:
            ranges = self.open_clauses(node.clauses, scope)
            term = self.scalar(node.term, scope)
            tests = kind in (Reduction.any, Reduction.all)
            emit.add(image.YieldOp(emit.value((arithmetic.truth if tests else arithmetic.as_number)(emit, term))))
        if kind is Reduction.median:
            _check_median(node, ranges)
        error = emit.error(no_terms(kind, node.span)) if kind in _NEED_A_TERM and not all(ranges) else None
        return Computed(emit.result(image.ReduceOp(kind, body, error)), Origin.data)

    def _reduction(self, node: syntax.Reduce, scope: Scope) -> Reduction:
        name, kinds = node.callee.text, [kind.value for kind in Reduction]
        if name not in kinds or scope.lookup_callee(node.callee) != Builtin(name):
            raise node.callee.span.error(f"`{name}` is not a reduction, so it takes no `for`", one_of(name, kinds))
        loops = [clause for clause in node.clauses if isinstance(clause, syntax.Loop)]
        if name in (Reduction.argmin, Reduction.argmax) and len(loops) > 1:
            raise loops[1].span.error(
                f"`{name}` takes one `for`, found {len(loops)}",
                "loop over a flat index, and split it with `//` and `%`",
            )
        return Reduction(name)

    def _used(self, found: Value | Stage, span: Span) -> Value:
        return found.use(self.emit, span) if isinstance(found, Stage) else found

    def _binary(self, node: syntax.Binary, scope: Scope) -> Scalar:
        spine = [node]
        while isinstance(left := spine[-1].left, syntax.Binary):
            self.budget.spend(left.span)
            spine.append(left)
        result = self.scalar(left, scope)
        for link in reversed(spine):
            result = arithmetic.binary(self.emit, link.operator, result, self.scalar(link.right, scope), link.span)
        return result

    def _comparison(self, node: syntax.Comparison, scope: Scope) -> Scalar:
        left, tests = self.scalar(node.first, scope), list[Scalar]()
        for operator, operand in node.links:
            right = self.scalar(operand, scope)
            tests.append(arithmetic.binary(self.emit, operator, left, right, node.span))
            left = right
        return reduce(lambda a, b: arithmetic.binary(self.emit, "and", a, b, node.span), tests)

    def _conditional(self, node: Expression, scope: Scope) -> Scalar:
        branches: list[tuple[Scalar, Scalar]] = []
        while isinstance(node, syntax.Conditional):
            branches.append((self.scalar(node.condition, scope), self.scalar(node.then, scope)))
            node = node.otherwise
        result = self.scalar(node, scope)
        for condition, then in reversed(branches):
            result = arithmetic.select(self.emit, condition, then, result)
        return result

    def _subscript(self, node: syntax.Subscript, scope: Scope) -> Scalar:
        array = self.value(node.array, scope)
        if not isinstance(array, Array | Table):
            help = f"choose a member first, as in `{array.name}(0)[...]`" if isinstance(array, Family) else None
            if isinstance(node.array, syntax.Subscript):
                help = "all indices go in one pair of brackets, as in `img[y, x]`"
            raise node.array.span.error(f"expected an array, found {kind_of(array)}", help)
        indices = self.indices(array.label, _rank(array), node.indices, scope, node.span)
        if isinstance(array, Table):
            return self.look_up(array, indices, node.span)
        for axis, (name, index) in array.whole_axes.items():
            if indices[axis] != index:
                raise node.indices[axis].span.error(
                    f"this update covers a whole axis of `{array.label}` at once, so it must read `{name}` there",
                    f"give the order with `for {name} in range(...)`",
                )
        return self.read(array, indices, node.span)

    def read(self, array: Array, indices: Sequence[Scalar], span: Span) -> Computed:
        def failure() -> str:
            if array.shape and array.shape.border:
                return span.diagnostic(f"`{array.label}` is read, but it is empty, so its border has nothing to repeat")
            help = "keep the index inside, or declare a border such as `border clamp`"
            return span.diagnostic(f"`{array.label}` is read outside its extents", help)

        return self.emit.read(array, indices, failure)

    def look_up(self, table: Table, indices: Sequence[Scalar], span: Span) -> Scalar:
        known = [index for index in indices if isinstance(index, Constant)]
        point = tuple(int(index.number) for index in known)
        if len(known) == len(indices) and all(0 <= i < n for i, n in zip(point, table.numbers.shape, strict=True)):
            return Constant.of(table.numbers[point].item())

        def read(element: Element) -> Computed:
            return self.emit.read(self.emit.table(table, element), indices, lambda: outside_table(table, span))

        return TableEntry(read) if table.numbers.dtype == F64.dtype else read(I64)

    def _call(self, node: syntax.Call, scope: Scope) -> Value:
        callee, name = scope.lookup_callee(node.callee), node.callee.text
        match callee:
            case Family():
                label = self.label(node, scope)
                if label not in callee.members:
                    known = ", ".join(f"`{member}`" for member in list(callee.members)[-8:])
                    raise node.span.error(f"`{label}` is not defined", f"the latest members so far are {known}")
                return self._used(callee.members[label], node.span)
            case Function():
                return self._expand(callee, node, scope)
            case Element() | Builtin():
                _check_arity(callee, node)
                operands: list[Scalar] = []
                for operand in positional(node):
                    operands.append(self.scalar(operand, scope))
                if isinstance(callee, Element):
                    return self.emit.convert(operands[0], callee)
                if function := added.functions().get(callee.name):
                    return self.call_added(function, operands, node.span)
                return arithmetic.call(self.emit, callee.name, operands, node.span)
            case Pipeline() | Network():
                raise node.span.error(
                    f"`{name}` is {kind_of(callee)}, so its call must be a statement of its own",
                    f"write `result = {name}(...)` first, then use `result`",
                )
            case _:
                help = f"indices go in square brackets: `{name}[...]`" if kind_of(callee) != "a scalar" else None
                raise node.callee.span.error(f"`{name}` is {kind_of(callee)}, which cannot be called", help)

    def call_added(self, function: added.Function, operands: Sequence[Scalar], span: Span) -> Scalar:
        return added_functions.call(self.emit, function, operands, span)

    def _expand(self, function: Function, node: syntax.Call, scope: Scope) -> Value:
        names = [parameter.text for parameter in function.definition.parameters]
        inner = Scope(function.scope)
        for name, argument in match_arguments(node, names).items():
            inner.names[name] = self.value(argument, scope)
        # `repr` tells 0.0 from -0.0, which are equal.
        given: list[Hashable] = [repr(v) if isinstance(v := inner.names[name], Constant) else v for name in names]
        try:
            return self.emit.once((function, *given), lambda: self.value(function.definition.body, inner))
        except Error as error:
            raise node.span.as_caller_of(error, node.callee.text) from None


def check_rank(label: str, rank: int, found: int, span: Span) -> None:
    if rank != found:
        cause = f"`{label}` has {counted(rank, 'axis', 'axes')}, found {counted(found, 'index', 'indices')}"
        raise span.error(cause, f"write `{label}[{example_indices(rank)}]`" if rank else "a scalar takes no brackets")


def no_terms(kind: Reduction, span: Span) -> str:
    return span.diagnostic(f"this `{kind.value}` has no terms", "its range is empty, or its `if` leaves nothing")


def outside_table(table: Table, span: Span) -> str:
    extents = ", ".join(map(str, table.numbers.shape))
    return span.diagnostic(f"`{table.label}` is read outside its extents, [{extents}]", "indices count from 0")


def _rank(array: Array | Table) -> int:
    return array.numbers.ndim if isinstance(array, Table) else image.array_type(array.value).rank


def _literal(number: bool | int | float, span: Span) -> Constant:
    if isinstance(number, int) and not I64.limits[0] <= number <= I64.limits[1]:
        raise span.error("this integer does not fit in 64 bits", "for a float, write a decimal point")
    return Constant.of(number)


def _check_arity(callee: Builtin | Element, node: syntax.Call) -> None:
    name, found = node.callee.text, len(node.arguments)
    generator = f"as in `{callee.name}(f[i] for i in range(n))`"
    if callee == Builtin("range"):
        raise node.span.error("`range` can only follow `in`", "as in `for i in range(n)`")
    arities = arithmetic.FUNCTIONS | {function.name: function.arity for function in added.functions().values()}
    if isinstance(callee, Builtin) and callee.name not in arities:
        raise node.span.error(f"`{name}` takes a generator", generator)
    arity = 1 if isinstance(callee, Element) else arities[callee.name]
    if arity is None and found < 2:
        raise node.span.error(f"`{name}` takes two or more arguments, or a generator; found {found}", generator)
    if arity not in (None, found):
        raise node.span.error(f"`{name}` takes {counted(arity, 'argument')}, found {found}")


def _check_median(node: syntax.Reduce, ranges: Sequence[range | None]) -> None:
    terms = 1
    for clause, values in zip(node.clauses, ranges, strict=True):
        if isinstance(clause, syntax.Loop):
            if values is None:
                raise clause.over.span.error("the bounds of a `median` must be known at compile time")
            terms *= length(values)
    if terms > MAX_MEDIAN_TERMS:
        cause = f"a `median` has at most {MAX_MEDIAN_TERMS:,} terms, found {terms:,}"
        raise node.span.error(cause, "count the values in a histogram instead")
