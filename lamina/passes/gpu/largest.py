"""Has the host work out the greatest value that a launch will give an index."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from lamina.dialects.upstream.gpu import LaunchOp
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops, surgery
from lamina.passes.gpu import launches
from lamina.passes.gpu.launches import Indices
from lamina.passes.surgery import end_of, inputs_of


def largest(index: SSAValue, user: Operation, launch: LaunchOp) -> SSAValue:
    """Of the values that `user` will see. Where they differ, the host runs the loops around it, emptied."""
    search = _Search(index, user, launch)
    if not search.varies():
        return search.on_host([index], launch)[0]
    around: list[Block] = []
    while user is not launch and user.parent and (parent := user.parent_op()):
        around, user = [user.parent, *around], parent
    ids = [*launches.block_ids(launch), *launches.thread_ids(launch)]
    return search.over([*zip(ids, launch.operands, strict=True)], around[1:], Indices(launch).value(0), launch)


@dataclass
class _Search:
    index: SSAValue
    user: Operation
    launch: LaunchOp
    copies: dict[SSAValue, SSAValue] = field(default_factory=dict[SSAValue, SSAValue])

    def varies(self) -> bool:
        seen, pending = {self.index}, [self.index]
        while pending:
            if self.launch.is_ancestor(owner := pending.pop().owner):
                if isinstance(owner, Block) or any(launches.accesses(owner)):
                    return True
                pending += [value for value in inputs_of(owner) if value not in seen]
                seen.update(inputs_of(owner))
        return False

    def on_host(self, values: Sequence[SSAValue], before: Operation) -> list[SSAValue]:
        written = set(launches.written_by(self.launch))

        def is_inside(value: SSAValue) -> bool:
            if not self.launch.is_ancestor(owner := value.owner):
                return False
            if isinstance(owner, Block) or any(access.buffer in written for access in launches.accesses(owner)):
                cause = "has a size that depends on what its own kernel computes; compute that stage at the root"
                raise InvalidOp(self.user, cause)
            return True

        surgery.recompute(values, before, is_inside, self.copies)
        return [self.copies.get(value, value) for value in values]

    def over(
        self, places: Sequence[tuple[SSAValue, SSAValue]], around: Sequence[Block], best: SSAValue, before: Operation
    ) -> SSAValue:
        """`places` are the ids that are still to be counted through, with their numbers."""
        host, holder = Indices(before), around[0].parent_op() if around else None
        if places:
            counter, loop = places[0][0], host.loop(0, places[0][1], 1, [best])
        elif isinstance(holder, scf.ForOp):
            start, stop, step = self.on_host(holder.operands[:3], before)
            counter, loop = around[0].args[0], host.loop(start, stop, step, [best])
        elif isinstance(holder, scf.IfOp):
            arms = [Block([ops.create("scf.yield", [best])]) for _ in holder.regions]
            choice = host.add(ops.with_blocks("scf.if", self.on_host(holder.operands, before), [ops.INDEX], *arms))
            end = end_of(arms[around[0].parent is not holder.true_region])
            end.operands[0] = self.over((), around[1:], best, end)
            return choice.results[0]
        else:
            return host.value(host.greatest(best, self.on_host([self.index], before)[0]))
        self.copies[counter], carried = (body := loop.regions[0].block).args
        end_of(body).operands[0] = self.over(places[1:], around if places else around[1:], carried, end_of(body))
        return loop.results[0]
