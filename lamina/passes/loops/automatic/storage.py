"""Where elements are: in the function's memrefs, or in buffers that hold as much of a temporary as is alive."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Operation, SSAValue

from lamina.analysis.affine.forms import Form
from lamina.passes import ops
from lamina.passes.loops.automatic.code import Code
from lamina.passes.loops.automatic.statements import Array, Element, Statement


class Window(NamedTuple):
    """The subscripts on one axis that a buffer holds. The size is known outside all loops."""

    start: Form
    size: Form


class _Layout(NamedTuple):
    windows: Mapping[int, Window]  # by axis: any other is held whole
    home: int = 0  # the depth of the block that allocates it
    is_zeroed: bool = False


class Storage:
    def __init__(self, code: Code, statements: Sequence[Statement]) -> None:
        self._code, self._statements = code, statements
        self._layouts: dict[Array, _Layout] = {}
        self._wholes: dict[tuple[Array, int], Window] = {}

    @contextmanager
    def windows(self, windows: Mapping[Array, Mapping[int, Window]], is_zeroed: bool = False) -> Generator[None]:
        """Holds only these parts of some temporaries, for each task, until the block ends."""
        outer = self._layouts
        self._layouts = outer | {
            array: _Layout({**outer.get(array, _Layout({})).windows, **axes}, self._code.home, is_zeroed)
            for array, axes in windows.items()
        }
        yield
        self._layouts = outer

    def whole(self, images: Iterable[tuple[Statement, Form]]) -> Window:
        """One for all the values of some forms, in any round of any loop."""
        with self._code.at_depth(0):
            span = self._code.span_of([(statement.origin or statement, form) for statement, form in images])
            return Window(span.start, self._code.greatest(span.size, 0))

    def load(self, element: Element) -> SSAValue:
        return self._code.add(ops.create("memref.load", self._address(element), element.type)).results[0]

    def store(self, value: SSAValue, element: Element) -> Operation:
        return self._code.add(ops.create("memref.store", [value, *self._address(element)]))

    def _address(self, element: Element) -> list[SSAValue]:
        array, code = element.array, self._code
        if array.memref:
            return [array.memref, *map(code.index, element.subscripts)]
        layout = self._layouts.get(array, _Layout({}))
        windows = [layout.windows.get(axis) or self._whole_axis(array, axis) for axis in range(array.rank)]
        sizes = [window.size for window in windows]
        with code.at_depth(layout.home) as made:
            if (key := (array, *sizes)) not in made:
                made[key] = self._allocate(array, sizes, layout.is_zeroed)
        return [made[key], *(code.index(form - w.start) for form, w in zip(element.subscripts, windows, strict=True))]

    def _whole_axis(self, array: Array, axis: int) -> Window:
        if (array, axis) not in self._wholes:
            writers = (each for each in self._statements if each.target.array is array)
            self._wholes[array, axis] = self.whole((each, each.target.subscripts[axis]) for each in writers)
        return self._wholes[array, axis]

    def _allocate(self, array: Array, sizes: Sequence[Form], is_zeroed: bool) -> SSAValue:
        code, shape = self._code, [DYNAMIC_INDEX if size.terms else size.offset for size in sizes]
        dynamic = [code.index(size) for size in sizes if size.terms]
        buffer = code.add(ops.create("memref.alloc", dynamic, MemRefType(array.type, shape))).results[0]
        if is_zeroed:
            with ExitStack() as stack:
                counters = [stack.enter_context(code.loop(Form.number(0), size)).counter for size in sizes]
                code.add(ops.create("memref.store", [code.constant(0, array.type), buffer, *map(code.index, counters)]))
        return buffer
