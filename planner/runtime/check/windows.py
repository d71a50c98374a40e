"""The windows that a sliding plan has been given, for a model that takes them whole."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ir.dtypes import Array
from ir.errors import InputError
from planner.api.plan import Plan
from planner.runtime.check.feeds import seeded_feeds
from planner.runtime.execute.boundary import require_names, typed_array

_MOST_RUNS = 64


class FedWindows:
    """For any other plan there are none, and it changes nothing."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._slides = plan.memory.sliding.slides if plan.memory.sliding else ()
        self._held: dict[str, Array] = {}
        for slide in self._slides:
            shape = plan.model.graph.tensors[slide.input].type.shape
            kind = plan.inputs[slide.input].with_shape(shape)
            zero = kind.quantisation.zero_point if kind.quantisation else 0
            self._held[slide.input] = np.full(kind.static_shape, zero, kind.dtype.numpy)

    def hops(self, first: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Feeds that fill the windows and go on, so that every ring wraps."""
        if not self._slides:
            return []
        filling = max(self._held[each.input].shape[each.axis] // each.hop for each in self._slides)
        later = (seeded_feeds(self._plan, n) for n in range(1, min(filling + 3, _MOST_RUNS)))
        return [first, *({**first, **{name: each[name] for name in self._held}} for each in later)]

    def after(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """The feeds, with each window moved on by its new positions."""
        for slide in self._slides:
            name, kind = slide.input, self._plan.inputs[slide.input]
            require_names(feeds, self._plan.inputs, "input", every=True)
            new = typed_array(feeds[name], kind.dtype, f"input {name}")
            if new.shape != kind.shape:
                raise InputError(f"input {name} is {kind}, not {list(new.shape)}. Give one hop.")
            joined = np.concatenate([self._held[name], new], slide.axis)
            self._held[name] = np.delete(joined, slice(slide.hop), slide.axis)
        return {**feeds, **self._held}

    def comparable(
        self, actual: Mapping[str, Array], whole: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Without the states of the past, nor a kept input, which is only its last hop."""
        if not self._slides:
            return dict(actual)
        return {name: actual[name] for name in whole if name not in self._held}
