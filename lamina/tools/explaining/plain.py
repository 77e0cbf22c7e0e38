"""What the compiler does with each loop of a plain function."""

from xdsl.dialects import cf
from xdsl.dialects.builtin import FileLineColLoc, ModuleOp
from xdsl.ir import Operation

from lamina import compiler
from lamina.analysis.affine import nests
from lamina.dialects import facts
from lamina.passes import remarks
from lamina.runtime.arguments import count, describe_signature
from lamina.runtime.artifact import Request


def report(module: ModuleOp, request: Request) -> list[str]:
    """The signature, and then each source line that there is something to say about, with that below it."""
    said: dict[int, dict[str, None]] = {}

    def say(op: Operation, text: str) -> None:
        if isinstance(at := op.location, FileLineColLoc) and at.filename.data == request.path:
            said.setdefault(at.line.data, {})[text] = None

    with compiler.located(request), remarks.heard_by(lambda severity, op, text: say(op, text)):
        steps = compiler.passes_for(module, "vector" if facts.get(module, facts.GRAPH) else "affine", request.target)
        names = [step.name for step in steps]  # a graph's loops are shared out once its memrefs are flat
        compiler.run_passes(module, steps[: names.index("hpvm-schedule") + 1] if "hpvm-schedule" in names else steps)
    for op in module.walk():
        if isinstance(op, cf.AssertOp) and any(_is_loop(holder) for holder, _ in nests.ancestors(op)):
            say(op, f"checked in each round, in case: {op.msg.data.splitlines()[0]}")

    lines, source = [f"{describe_signature(facts.signature(module))} on {request.target}"], request.text.split("\n")
    for number in sorted(said.keys() & range(1, len(source) + 1)):
        lines += "", f"{number:4} | {source[number - 1].strip()}", *(f"     = {text}" for text in said[number])
    shared = sum(facts.get(op, facts.PARALLEL, facts.WORK_GROUP in op.attributes) for op in module.walk())
    return [*lines, "", f"Threads share out {count(shared, 'loop') if shared else 'no loop'}."]


def _is_loop(op: Operation) -> bool:
    return op.name.endswith((".for", ".while"))
