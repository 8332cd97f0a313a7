"""Merge transposes that follow each other."""

from onnx_eta.features.graph import Graph, Node


def _permutation(node: Node) -> list[int]:
    return list(node.attributes.get("perm", reversed(range(len(node.output.assumed_dims)))))


def merge_transposes(graph: Graph, node: Node) -> bool:
    first = node.inputs[0].producer
    if not first or first.op != "Transpose" or node.output.shape is None:
        return False
    merged = [_permutation(first)[axis] for axis in _permutation(node)]
    node.become("Transpose", first.inputs, perm=merged)
    if merged == sorted(merged):
        node.become("Identity", node.inputs)
    return True


REWRITES = [("Transpose", merge_transposes)]
