import pytest

from onnx_eta import InputError
from onnx_eta.training.splits import validation_split


def architectures(samples):
    return set(samples.rows["architecture"])


def test_unseen_architectures_are_not_trained_on_and_no_row_is_lost(table, split):
    assert architectures(split.unseen).isdisjoint(architectures(split.train))
    assert architectures(split.known) <= architectures(split.train)
    assert sum(len(part.rows) for part in (split.train, split.unseen, split.known)) == len(table)


def test_more_runs_do_not_move_an_architecture_to_the_other_side(table, split):
    half = table[: len(table) // 2]
    assert architectures(validation_split(half).unseen) == architectures(split.unseen) & set(
        half["architecture"]
    )


def test_two_architectures_are_enough_and_one_is_not(table):
    split = validation_split(table.drop_duplicates("architecture")[:2])
    assert len(split.train.rows) == len(split.unseen.rows) == 1
    with pytest.raises(InputError, match="at least two architectures"):
        validation_split(table[:16])
