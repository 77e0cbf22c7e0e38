"""`scf`: loops and conditions over any values."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import I64, DenseArrayBase, IndexType, UnitAttr, i1, i64
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    lazy_traits_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsTerminator,
    NoTerminator,
    Pure,
    RecursivelySpeculatable,
    RecursiveMemoryEffect,
    SingleBlockImplicitTerminator,
)

from lamina.dialects.syntax import write
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.clauses import INDEX, PAREN
from lamina.dialects.upstream.defining import (
    SEGMENT_SIZES,
    check,
    constant_of,
    described,
    operation,
    require,
    require_mixed,
    segment_sizes,
)

_YIELDS = SingleBlockImplicitTerminator(scf.YieldOp), RecursiveMemoryEffect()


def _require_types(found: Sequence[Attribute], expected: Sequence[Attribute], what: str) -> None:
    if tuple(found) != tuple(expected):
        require(False, f"{what} of types ({', '.join(map(str, expected))})", f"({', '.join(map(str, found))})")


def _verify_yields(op: Operation, expected: Sequence[Attribute], *regions: Region) -> None:
    for region in regions or op.regions:
        for block in region.blocks:
            if isinstance(block.last_op, scf.YieldOp):
                _require_types(block.last_op.operand_types, expected, "its region to yield values")


YieldOp = described(scf.YieldOp, "Ends the body of an `scf` op, and gives its results or what it carries.")


@operation
class ForOp(scf.ForOp):
    """Counts by a positive step up to, and short of, a bound, and may carry values from round to round."""

    is_unsigned = opt_prop_def(UnitAttr, prop_name="unsignedCmp")
    traits = traits_def(*_YIELDS)

    def verify_(self) -> None:
        carried = self.result_types
        check(len(self.iter_args) == len(carried), "mismatch in number of loop-carried values and defined values")
        _require_types(self.iter_args.types, carried, "initial values")
        _require_types(self.body.block.arg_types, [self.lb.type, *carried], "a counter and carried values")
        _verify_yields(self, carried)

    def print(self, printer: Printer) -> None:
        write(printer, " unsigned " if self.is_unsigned else " ", self.body.block.args[0])
        write(printer, " = ", self.lb, " to ", self.ub, " step ", self.step)
        clauses.write_carried(printer, self, self.iter_args)
        if self.lb.type != INDEX:
            write(printer, " : ", self.lb.type)
        clauses.write_body(printer, self.body)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {"unsignedCmp": UnitAttr()} if parser.parse_optional_keyword("unsigned") else {}
        counter = parser.parse_argument(expect_type=False)
        bounds = [parser.parse_unresolved_operand() for word in ("=", "to", "step") if parser.parse_characters(word)]
        carried, inits = clauses.parse_carried(parser)
        type = parser.parse_type() if parser.parse_optional_punctuation(":") else INDEX
        return cls.create(
            operands=[*(parser.resolve_operand(bound, type) for bound in bounds), *inits],
            result_types=[init.type for init in inits],
            properties=properties,
            regions=[clauses.parse_body(parser, YieldOp, [counter.resolve(type), *carried])],
            attributes=parser.parse_optional_attr_dict(),
        )


@operation
class IfOp(scf.IfOp):
    """Runs its first region if a condition holds, and otherwise its second, if it has a block."""

    traits = traits_def(*_YIELDS, RecursivelySpeculatable())

    def verify_(self) -> None:
        clauses.verify_branches(self)
        _verify_yields(self, self.result_types)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.cond)
        clauses.write_results(printer, self)
        clauses.write_branches(printer, self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(
            operands=[parser.parse_operand(i1)],
            result_types=clauses.parse_results(parser),
            regions=clauses.parse_branches(parser, YieldOp),
            attributes=parser.parse_optional_attr_dict(),
        )


@operation
class WhileOp(scf.WhileOp):
    """Runs its first region, and for as long as that says so, its second and then the first again."""

    def verify_(self) -> None:
        before, after = self.before_region.block, self.after_region.block
        condition = before.last_op
        check(isinstance(condition, scf.ConditionOp), "expects the 'before' region to terminate with 'scf.condition'")
        check(isinstance(after.last_op, scf.YieldOp), "expects the 'after' region to terminate with 'scf.yield'")
        assert condition
        _require_types(before.arg_types, self.operand_types, "the 'before' region to take arguments")
        _require_types(condition.operand_types[1:], self.result_types, "'scf.condition' to pass values")
        _require_types(after.arg_types, self.result_types, "the 'after' region to take arguments")
        _verify_yields(self, self.operand_types, self.after_region)

    def print(self, printer: Printer) -> None:
        if self.arguments:
            printer.print_string(" ")
            clauses.write_bindings(printer, self.before_region.block.args, self.arguments)
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)
        printer.print_string(" ")
        printer.print_region(self.before_region, print_entry_block_args=False)
        printer.print_string(" do ")
        printer.print_region(self.after_region)
        printer.print_op_attributes(self.attributes, print_keyword=True)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        bindings: clauses.Bindings | None = [] if parser.parse_optional_punctuation(":") else None
        if bindings is None:
            bindings = clauses.parse_bindings(parser)
            parser.parse_punctuation(":")
        type = parser.parse_function_type()
        arguments, operands = clauses.resolve_bindings(parser, bindings, type.inputs.data)
        before = parser.parse_region(arguments)
        parser.parse_keyword("do")
        after, attributes = parser.parse_region(), parser.parse_optional_attr_dict_with_keyword()
        marks = attributes.data if attributes else dict[str, Attribute]()
        return cls.create(operands=operands, result_types=type.outputs.data, regions=[before, after], attributes=marks)


ConditionOp = described(scf.ConditionOp, "Ends the first region of an `scf.while`, and says whether to go on.")
ReduceOp = described(scf.ReduceOp, "Ends a round of an `scf.parallel`, with a region to combine each value.")
ReduceReturnOp = described(scf.ReduceReturnOp, "Gives what two values of an `scf.reduce` combine to.")


@operation
class ParallelOp(scf.ParallelOp):
    """A nest of loops whose rounds may run in any order. Each result reduces a value of all the rounds."""

    def verify_(self) -> None:
        count = len(self.step)
        check(count > 0, "needs at least one tuple element for lowerBound, upperBound and step")
        check(len(self.lowerBound) == len(self.upperBound) == count, "needs as many bounds of each side as steps")
        steps = (constant_of(step) for step in self.step)
        check(all(step is None or step > 0 for step in steps), "constant step operand must be positive")
        _require_types(self.body.block.arg_types, [INDEX] * count, "counters")
        _require_types(self.initVals.types, self.result_types, "initial values")
        _require_types(end.operand_types if (end := self.body.block.last_op) else (), self.result_types, "reductions")

    def print(self, printer: Printer) -> None:
        write(printer, " (", self.body.block.args, ") = (", self.lowerBound, ") to (", self.upperBound)
        write(printer, ") step (", self.step, ")")
        if self.initVals:
            write(printer, " init (", self.initVals, ")")
        clauses.write_results(printer, self, enclosed=False)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counters = clauses.parse_counters(parser)
        groups = [clauses.parse_indices(parser, PAREN) for word in ("=", "to", "step") if parser.parse_characters(word)]
        inits = parser.parse_op_args_list() if parser.parse_optional_keyword("init") else []
        types = clauses.parse_results(parser)
        groups.append(list(parser.resolve_operands(inits, types, parser.pos)))
        return cls.create(
            operands=[operand for group in groups for operand in group],
            result_types=types,
            properties={SEGMENT_SIZES: segment_sizes(*map(len, groups))},
            regions=[clauses.parse_body(parser, ReduceOp, counters)],
            attributes=parser.parse_optional_attr_dict(),
        )


@operation
class InParallelOp(IRDLOperation):
    """Ends a round of an `scf.forall`."""

    name = "scf.forall.in_parallel"
    body = region_def("single_block")
    traits = lazy_traits_def(lambda: (IsTerminator(), Pure(), HasParent(ForallOp), NoTerminator()))

    def __post_init__(self) -> None:
        if not self.regions:
            self.add_region(Region(Block()))
        super().__post_init__()

    def verify_(self) -> None:
        check(not self.body.block.ops, "must be empty, since tensors cannot be shared out")

    def print(self, printer: Printer) -> None:
        write(printer, " {\n}", self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(regions=[parser.parse_region(())], attributes=parser.parse_optional_attr_dict())


@operation
class ForallOp(IRDLOperation):
    """A nest of loops over memrefs, whose rounds may run at once."""

    name = "scf.forall"
    dynamic_lower = var_operand_def(IndexType)
    dynamic_upper = var_operand_def(IndexType)
    dynamic_step = var_operand_def(IndexType)
    outputs = var_operand_def()
    static_lower = prop_def(DenseArrayBase[I64], prop_name="staticLowerBound")
    static_upper = prop_def(DenseArrayBase[I64], prop_name="staticUpperBound")
    static_step = prop_def(DenseArrayBase[I64], prop_name="staticStep")
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(SingleBlockImplicitTerminator(InParallelOp), RecursiveMemoryEffect())

    def _groups(self) -> list[tuple[DenseArrayBase[I64], Sequence[SSAValue]]]:
        statics = self.static_lower, self.static_upper, self.static_step
        return list(zip(statics, (self.dynamic_lower, self.dynamic_upper, self.dynamic_step), strict=True))

    @property
    def bounds(self) -> list[list[SSAValue | int]]:
        """The lower bounds, the upper bounds and the steps."""
        return [clauses.mixed(numbers.get_values(), values) for numbers, values in self._groups()]

    def verify_(self) -> None:
        check(not self.outputs, "cannot share out tensors")
        for numbers, values in self._groups():
            require_mixed(numbers, values, "bound")
            _require_types(self.body.block.arg_types, [INDEX] * len(numbers), "counters")

    def print(self, printer: Printer) -> None:
        lower, upper, steps = self.bounds
        is_plain = set(lower) <= {0} and set(steps) <= {1}
        write(printer, " (", self.body.block.args, ")")
        for word, entries in [("in", upper)] if is_plain else [("=", lower), ("to", upper), ("step", steps)]:
            printer.print_string(f" {word} ")
            clauses.write_mixed(printer, entries)
        clauses.write_body(printer, self.body)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counters = clauses.parse_counters(parser)
        if parser.parse_optional_keyword("in"):
            zeros, ones = (clauses.split_mixed([number] * len(counters)) for number in (0, 1))
            groups = [zeros, clauses.parse_mixed(parser, PAREN), ones]
        else:
            groups = [
                clauses.parse_mixed(parser, PAREN) for word in ("=", "to", "step") if parser.parse_characters(word)
            ]
        if parser.parse_optional_keyword("shared_outs"):
            parser.raise_error("`shared_outs` is for tensors, which are not supported", parser.pos - 1)
        statics = zip(("staticLowerBound", "staticUpperBound", "staticStep"), groups, strict=True)
        sizes = segment_sizes(*(len(values) for _, values in groups), 0)
        return cls.create(
            operands=[value for _, values in groups for value in values],
            properties={SEGMENT_SIZES: sizes, **{key: numbers for key, (numbers, _) in statics}},
            regions=[clauses.parse_body(parser, InParallelOp, counters)],
            attributes=parser.parse_optional_attr_dict(),
        )


@operation
class IndexSwitchOp(scf.IndexSwitchOp):
    """Runs the region of the case that equals an index, or the default."""

    def verify_(self) -> None:
        cases = self.cases.get_values()
        check(
            len(cases) == len(self.case_regions),
            f"has {len(self.case_regions)} case regions but {len(cases)} case values",
        )
        check(len(set(cases)) == len(cases), "has duplicate case value")
        check(not any(region.block.args for region in self.regions), "regions should have no arguments")
        _verify_yields(self, self.result_types)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.arg, self.attributes, " -> " if self.results else "")
        clauses.write_types(printer, self.result_types)
        for value, region in zip(self.cases.get_values(), self.case_regions, strict=True):
            printer.print_string(f"\ncase {value} ")
            printer.print_region(region)
        printer.print_string("\ndefault")
        clauses.write_body(printer, self.default_region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand, attributes = parser.parse_operand(INDEX), parser.parse_optional_attr_dict()
        has_results = parser.parse_optional_punctuation("->")
        types = parser.parse_comma_separated_list(clauses.BARE, parser.parse_type) if has_results else []
        cases: list[tuple[int, Region]] = []
        while parser.parse_optional_keyword("case"):
            cases.append((parser.parse_integer(), clauses.parse_body(parser, YieldOp)))
        parser.parse_keyword("default")
        return cls.create(
            operands=[operand],
            result_types=types,
            properties={"cases": DenseArrayBase.from_list(i64, [value for value, _ in cases])},
            regions=[clauses.parse_body(parser, YieldOp), *(region for _, region in cases)],
            attributes=attributes,
        )


@operation
class ExecuteRegionOp(scf.ExecuteRegionOp):
    """Runs a region once. It may have several blocks."""

    no_inline = opt_prop_def(UnitAttr)
    traits = traits_def(RecursiveMemoryEffect())

    def verify_(self) -> None:
        entry = self.region.first_block
        check(entry is not None, "region needs to have at least one block")
        check(not (entry and entry.args), "region cannot have any arguments")
        _verify_yields(self, self.result_types)

    def print(self, printer: Printer) -> None:
        clauses.write_results(printer, self, enclosed=False)
        printer.print_string(" no_inline " if self.no_inline else " ")
        printer.print_region(self.region)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(
            result_types=clauses.parse_results(parser),
            properties={"no_inline": UnitAttr()} if parser.parse_optional_keyword("no_inline") else {},
            regions=[parser.parse_region()],
            attributes=parser.parse_optional_attr_dict(),
        )


Scf = Dialect(
    "scf",
    [
        *(ForOp, IfOp, WhileOp, ConditionOp, YieldOp, ParallelOp, ReduceOp, ReduceReturnOp),
        *(ForallOp, InParallelOp, IndexSwitchOp, ExecuteRegionOp),
    ],
)
