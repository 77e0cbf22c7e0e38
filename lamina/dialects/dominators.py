"""Which blocks of a region every path to a block passes through."""

from xdsl.ir import Block, Region


def successors_of(block: Block) -> list[Block]:
    last = block.last_op
    return [successor for successor in last.successors if successor.parent is block.parent] if last else []


def reverse_postorder(region: Region) -> list[Block]:
    """The blocks that can be reached, each after its predecessors except round a loop."""
    entry = region.blocks[0]
    finished: list[Block] = []
    seen, path = {entry}, [(entry, iter(successors_of(entry)))]
    while path:
        if (block := next((each for each in path[-1][1] if each not in seen), None)) is None:
            finished.append(path.pop()[0])
        else:
            seen.add(block)
            path.append((block, iter(successors_of(block))))
    return finished[::-1]


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """The children of each block that can be reached, by Lengauer and Tarjan's method."""
    entry = region.blocks[0]
    if entry.next_block is None:
        return {entry: []}
    numbers: dict[Block, int] = {}  # in depth-first order. From here on, a block is its number
    parents: list[int] = []
    sources: list[list[int]] = []
    pending = [(entry, 0)]
    while pending:
        block, source = pending.pop()
        if block not in numbers:
            numbers[block] = len(parents)
            parents.append(source)
            sources.append([])
            pending += ((successor, numbers[block]) for successor in reversed(successors_of(block)))
        sources[numbers[block]].append(source)
    blocks = list(numbers)
    children: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block, dominator in zip(blocks[1:], _immediate_dominators(parents, sources)[1:], strict=True):
        children[blocks[dominator]].append(block)
    return children


def _immediate_dominators(parents: list[int], sources: list[list[int]]) -> list[int]:
    count = len(parents)
    semi, best, ancestors, dominators = list(range(count)), list(range(count)), [-1] * count, [0] * count
    waiting: list[list[int]] = [[] for _ in parents]

    def least_above(node: int) -> int:
        """The node with the least semidominator on the linked path from this one up. Shortens that path."""
        path = [node]
        while ancestors[path[-1]] >= 0:
            path.append(ancestors[path[-1]])
        for step in reversed(path[:-2]):
            above = ancestors[step]
            best[step] = min(best[step], best[above], key=semi.__getitem__)
            ancestors[step] = ancestors[above]
        return best[node]

    for node in range(count - 1, 0, -1):
        semi[node] = min(semi[least_above(source)] for source in sources[node])
        waiting[semi[node]].append(node)
        ancestors[node] = parent = parents[node]
        while waiting[parent]:
            least = least_above(other := waiting[parent].pop())
            dominators[other] = least if semi[least] < semi[other] else parent
    for node in range(1, count):
        if dominators[node] != semi[node]:
            dominators[node] = dominators[dominators[node]]
    return dominators
