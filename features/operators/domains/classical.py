"""The rules of `ai.onnx.ml`: trees, linear models, support vectors and encoders."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import prod
from typing import Any

from onnx import TensorProto

from onnx_eta.features.graph.ir import MisfitError, Node, Tensor
from onnx_eta.features.operators.rule import (
    LOOKUP,
    Outputs,
    Rule,
    elementwise,
    over_input,
    require_equal,
    same_shape,
    same_shape_as,
    shaped,
    with_outputs,
)
from onnx_eta.features.operators.sequences import sequence_of

_FLOAT, _INT64, _STRING = TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING


def _rows(node: Node) -> int | None:
    shape = node.inputs[0].ranked_shape
    return shape[0] if len(shape) > 1 else 1


def _row_count(node: Node) -> int:
    return prod(node.inputs[0].static_shape[:-1])


def _mean_depths(roots: Iterable[Hashable], children: Mapping[Any, Sequence[Hashable]]) -> float:
    """Sum the mean depth of each tree's leaves. What has no `children` is a leaf."""
    total, unvisited = 0.0, dict(children)
    for root in roots:
        level, depth, leaves, depths = [root], 0, 0, 0
        while level:
            below = [unvisited.pop(branch) for branch in level if branch in unvisited]
            leaves += len(level) - len(below)
            depths += depth * (len(level) - len(below))
            level, depth = [child for pair in below for child in pair], depth + 1
        total += depths / leaves
    return total


def _comparisons_per_row(attributes: Mapping[str, Any]) -> float:
    true, false = attributes.get("nodes_truenodeids", []), attributes.get("nodes_falsenodeids", [])
    if "tree_roots" in attributes:
        ends = zip(true, attributes["nodes_trueleafs"], false, attributes["nodes_falseleafs"], strict=True)
        branches = [(None if t_leaf else t, None if f_leaf else f) for t, t_leaf, f, f_leaf in ends]
        return _mean_depths(attributes["tree_roots"], dict(enumerate(branches)))
    trees, ids, modes = (attributes.get(f"nodes_{name}", []) for name in ("treeids", "nodeids", "modes"))
    children = {
        (tree, each): ((tree, if_true), (tree, if_false))
        for tree, each, mode, if_true, if_false in zip(trees, ids, modes, true, false, strict=True)
        if mode != b"LEAF"
    }
    return _mean_depths(children.keys() - {child for pair in children.values() for child in pair}, children)


def _forest(outputs: Outputs) -> Rule:
    def checked(node: Node) -> Sequence[Tensor]:
        features, needed = (
            node.inputs[0].ranked_shape[-1],
            max(node.attributes.get("nodes_featureids", [0])) + 1,
        )
        if features is not None and features < needed:
            raise MisfitError(f"its trees read {needed} features, not {features}")
        return outputs(node)

    return Rule(
        operations=lambda node: round(_row_count(node) * _comparisons_per_row(node.attributes)),
        outputs=checked,
    )


def _listed(node: Node, part_of_name: str) -> list[Any]:
    """Return the items of an attribute that has a name for each type."""
    return [item for name, items in node.attributes.items() if part_of_name in name for item in items]


def _labels(node: Node) -> list[Any]:
    return _listed(node, "classlabels")


def _classified(node: Node, scores: int | None = None) -> list[Tensor]:
    labels, rows = _labels(node), _rows(node)
    label_type = _STRING if isinstance(labels[0], bytes) else _INT64
    return [shaped(label_type, rows), shaped(_FLOAT, rows, scores or len(labels))]


def _classified_by_vectors(node: Node) -> list[Tensor]:
    """Shape the labels and the scores. Without probabilities, each pair of classes has a score."""
    classes = len(_labels(node))
    pairwise = classes > 2 and node.attributes.get("vectors_per_class") and not node.attributes.get("prob_a")
    return _classified(node, classes * (classes - 1) // 2 if pairwise else None)


def _classified_linearly(node: Node) -> list[Tensor]:
    if scores := len(node.attributes.get("intercepts", [])):
        require_equal(
            "features", node.inputs[0].ranked_shape[-1], len(node.attributes["coefficients"]) // scores
        )
    return _classified(node)


def _regressed(targets: str) -> Outputs:
    return lambda node: [shaped(_FLOAT, _rows(node), node.attributes.get(targets, 1))]


def _coefficient_macs(node: Node) -> int:
    lists = (node.attributes.get(name, []) for name in ("coefficients", "support_vectors"))
    return _row_count(node) * sum(map(len, lists))


def _encoded_type(node: Node) -> int:
    if "values_tensor" in node.attributes:
        return int(node.attributes["values_tensor"].dtype)
    given = {"values_floats": _FLOAT, "values_int64s": _INT64, "values_strings": _STRING}
    swapped = _INT64 if node.inputs[0].dtype == _STRING else _STRING
    return next((dtype for name, dtype in given.items() if name in node.attributes), swapped)


def _extracted(node: Node) -> list[Tensor]:
    source, indices = node.inputs
    return [shaped(source, *(source.ranked_shape[:-1] or (1,)), indices.numel)]


_AS_FLOATS = same_shape_as(lambda node: _FLOAT)
_ENCODER = with_outputs(elementwise(16), same_shape_as(_encoded_type))

RULES = {
    f"ai.onnx.ml::{op}": rule
    for op, rule in {
        "ArrayFeatureExtractor": with_outputs(LOOKUP, _extracted),
        "Binarizer": with_outputs(elementwise(1), same_shape),
        "CastMap": Rule(outputs=lambda node: [shaped(_FLOAT, 1, node.attributes.get("max_map"))]),
        "CategoryMapper": _ENCODER,
        "DictVectorizer": Rule(
            bytes=lambda node: node.output.bytes,
            outputs=lambda node: [shaped(_FLOAT, 1, len(_listed(node, "vocabulary")))],
        ),
        "FeatureVectorizer": Rule(
            outputs=lambda node: [shaped(_FLOAT, _rows(node), sum(node.attributes["inputdimensions"]))]
        ),
        "Imputer": with_outputs(elementwise(1), same_shape),
        "LabelEncoder": _ENCODER,
        "LinearClassifier": Rule(macs=_coefficient_macs, outputs=_classified_linearly),
        "LinearRegressor": Rule(macs=_coefficient_macs, outputs=_regressed("targets")),
        "Normalizer": with_outputs(elementwise(3), _AS_FLOATS),
        "OneHotEncoder": Rule(
            outputs=lambda node: [shaped(_FLOAT, *node.inputs[0].ranked_shape, len(_listed(node, "cats")))]
        ),
        "Scaler": with_outputs(elementwise(2), _AS_FLOATS),
        "SVMClassifier": Rule(macs=_coefficient_macs, outputs=_classified_by_vectors),
        "SVMRegressor": Rule(macs=_coefficient_macs, outputs=_regressed("targets")),
        "TreeEnsemble": _forest(
            lambda node: [shaped(node.inputs[0], _rows(node), node.attributes["n_targets"])]
        ),
        "TreeEnsembleClassifier": _forest(_classified),
        "TreeEnsembleRegressor": _forest(_regressed("n_targets")),
        # A map for each row, which is given as a vector of its values.
        "ZipMap": with_outputs(
            over_input(32),
            lambda node: [sequence_of([shaped(_FLOAT, len(_labels(node)))] * min(_row_count(node), 10**5))],
        ),
    }.items()
}
