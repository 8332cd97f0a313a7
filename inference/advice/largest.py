"""The largest image, length and batch at which a model as it is keeps its budgets."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from onnx_eta.errors import InputError
from onnx_eta.features.graph.reading.declared_inputs import Axis, fed_inputs
from onnx_eta.inference.advice.rewritten import breaks
from onnx_eta.inference.cases import PredictedCase, Scenario
from onnx_eta.inference.comparing.judging import Limits, judge
from onnx_eta.inference.predicting import predict_cases, rebind, with_batch
from onnx_eta.inference.sequences import first_where
from onnx_eta.progress import with_progress

_MOST_CHANNELS, _LEAST_SIDE = 4, 16
_STRIDES = (32, 16, 14, 8, 4, 2, 1)  # a side stays a multiple of the largest that it is one of
_MOST_PIXELS, _MOST_BATCH, _MOST_TOKENS, _MOST_SECONDS = 4096, 1024, 32_768, 3600

Place = tuple[str, int]
"""An input's name, and the position of an axis."""


class Dial(NamedTuple):
    """One size that can be turned up or down."""

    name: str
    now: int
    most: int
    at: Callable[[int], Scenario]
    text: Callable[[int], str] = "{:,}".format
    step: int = 1


def largest_sizes(case: PredictedCase, limits: Limits) -> Iterator[tuple[str, PredictedCase, str]]:
    """Yield a name, the case and a sentence for each size that the file lets change by itself."""
    for dial in with_progress(list(_dials(case.scenario)), "Trying sizes"):
        if found := _largest(dial, case, limits):
            size, scenario = found
            (after,) = predict_cases(scenario, [case.target], breakdown=True)
            what = f"The largest {dial.name} that likely keeps the budget is {dial.text(size)}"
            yield f"largest_{dial.name}", after, what + (" or more." if size >= dial.most else ".")


def _largest(dial: Dial, case: PredictedCase, limits: Limits) -> tuple[int, Scenario] | None:
    sizes = range(dial.step, max(dial.most, dial.now) + 1, dial.step)
    taken, kept = set[int](), dict[int, Scenario]()

    def is_too_large(size: int) -> bool:
        with suppress(InputError):
            (tried,) = predict_cases(dial.at(size), [case.target], breakdown=False)
            if not breaks(case, tried):
                taken.add(size)
                if judge(tried, limits).verdict == "kept":
                    kept[size] = tried.scenario
                return size not in kept
        return size > dial.now  # a file refuses sizes that are too small as well

    first_where(sizes, is_too_large, sizes.index(dial.now))
    return (max(kept), kept[max(kept)]) if kept and len(taken) > 1 else None


def with_lengths(scenario: Scenario, **lengths: Any) -> Scenario:
    """Change some of its lengths of text or audio. The others stay, even if they were not given."""
    present = scenario.lengths
    if (plan := scenario.plan) and not present.audio_seconds:  # the tokens of speech follow its length
        present = present._replace(prompt_tokens=plan.prompt_tokens, new_tokens=plan.new_tokens)
    return rebind(replace(scenario, lengths=present._replace(**lengths)), scenario.export, scenario.given)


def _dials(scenario: Scenario) -> Iterator[Dial]:
    def with_length(name: str, size: int) -> Scenario:
        return with_lengths(scenario, **{name: size})

    def at_batch(size: int) -> Scenario:
        return scenario if size == scenario.batch else with_batch(scenario, size)

    if scenario.given.decided:  # what a run has shown holds for its own inputs alone
        return
    if seconds := scenario.lengths.audio_seconds:
        at = partial(with_length, "audio_seconds")
        yield Dial("audio", max(int(seconds), 1), _MOST_SECONDS, at, "{:,} seconds".format)
    elif plan := scenario.plan:
        for name, flag in (("prompt", "prompt_tokens"), ("answer", "new_tokens")):
            at = partial(with_length, flag)
            yield Dial(name, getattr(plan, flag), _MOST_TOKENS, at, "{:,} tokens".format)
    else:
        yield from _of_the_inputs(scenario)
    yield Dial("batch", scenario.batch, _MOST_BATCH, at_batch)


def _of_the_inputs(scenario: Scenario) -> Iterator[Dial]:
    """Yield the size of an image, even one that the file fixes, or else a length that it leaves open."""
    analysis = scenario.model.analysis
    shapes = {each.name: each.assumed_shape for each in analysis.inputs}
    axes = {
        (each.name, at): axis
        for each in fed_inputs(analysis.proto.graph)
        if not each.is_sequence
        for at, axis in enumerate(each.axes or [Axis()] * len(shapes[each.name]))
    }
    sizes = {(name, at): shapes[name][at] for name, at in axes}

    def resized(new: Mapping[Place, int]) -> Scenario:
        given = scenario.given
        dims, changed = dict(given.dims), {name: list(shape) for name, shape in given.shapes.items()}
        for (name, at), size in new.items():
            label = axes[name, at].name
            if label in dims:
                dims[label] = size
            if label not in dims or name in changed:
                changed.setdefault(name, list(shapes[name]))[at] = size
        return rebind(scenario, scenario.export, replace(given, dims=dims, shapes=changed, resizable=True))

    if sides := next(filter(None, (_sides(name, shapes[name]) for name, _ in axes)), None):
        step = next(each for each in _STRIDES if not any(sizes[side] % each for side in sides))
        longer = max(sizes[side] for side in sides)

        def scaled(size: int) -> dict[Place, int]:
            return {side: step * max(round(sizes[side] * size / longer / step), 1) for side in sides}

        def text(size: int) -> str:
            return "x".join(map(str, scaled(size).values()))

        yield Dial("image", longer, _MOST_PIXELS, lambda size: resized(scaled(size)), text, step)
    elif lengths := [
        place
        for place, axis in axes.items()
        if axis.fixed is None and "batch" not in axis.label.lower() and sizes[place]
        if place[1] or sizes[place] != scenario.batch
    ]:
        now = sizes[lengths[0]]
        alike, most = [place for place in lengths if sizes[place] == now], max(_MOST_TOKENS, 8 * now)
        yield Dial("length", now, most, lambda size: resized(dict.fromkeys(alike, size)))


def _sides(name: str, shape: tuple[int, ...]) -> list[Place]:
    """Return the height and width of an image, whose channels may come before or after them."""
    for channels, first in ((1, 2), (3, 1)) if len(shape) == 4 else ():
        if shape[channels] <= _MOST_CHANNELS and min(shape[first : first + 2]) >= _LEAST_SIDE:
            return [(name, first), (name, first + 1)]
    return []
