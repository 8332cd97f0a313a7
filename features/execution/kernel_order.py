"""One order for a model's kernels, on which their features depend.

ONNX Runtime adds its changes of layout in another order each time, and that moves whole branches.
"""

from onnx_eta.features.reading.blocks import Block, Step


def settle_order(block: Block) -> None:
    """Depth first from the results, and the last operand first, as ONNX Runtime mostly goes."""
    makers = {name: index for index, step in enumerate(block.steps) for name in step.outputs if name}
    pending = [*range(len(block.steps)), *(makers[name] for name in block.outputs if name in makers)]
    entered: set[int] = set()
    ordered: dict[int, Step] = {}
    while pending:
        step = block.steps[index := pending[-1]]
        if index in entered:
            ordered.setdefault(pending.pop(), step)
            continue
        entered.add(index)
        captured = sorted(name for inner in step.blocks for name in inner.captured)
        pending += [makers[name] for name in (*step.inputs, *captured) if name in makers]
        for inner in step.blocks:
            settle_order(inner)
    block.steps = list(ordered.values())
