"""Converters for non-maximum suppression, and for the custom post-process of SSD detectors."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from ir.dtypes import DType
from ir.errors import GraphError
from ir.graph import Tensor
from ir.ops.detection import DetectBoxes
from ir.ops.elementwise import Cast, Less, Where
from ir.ops.indexing import SuppressBoxes
from ir.ops.movement import Gather, Range
from ir.ops.views import Slice
from planner.formats.tflite.builtins import DETECTION
from planner.frontends.tflite.scope import Context, Converter, expressible

_DEFAULTS = {"detections_per_class": 100, "use_regular_nms": False}
_NUMBERS = (
    *("max_detections", "max_classes_per_detection", "num_classes"),
    *("nms_score_threshold", "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale"),
)


def _options(context: Context) -> dict[str, Any]:
    """Only numbers are read, so a corrupt map can't describe more than it holds."""
    try:
        given = flexbuffers.GetRoot(bytes(context.operator.custom_options)).AsMap
        options: dict[str, Any] = dict(_DEFAULTS)
        for name in (*_NUMBERS, *_DEFAULTS):
            with suppress(KeyError):
                options[name] = given[name].AsFloat if _is_real(name) else given[name].AsInt
    except (ValueError, TypeError, LookupError, OverflowError, struct.error):
        raise GraphError(f"the options of {context.label} can't be read") from None
    if missing := [name for name in _NUMBERS if name not in options]:
        raise GraphError(f"{context.label} lacks the option {missing[0]}")
    return options


def _is_real(name: str) -> bool:
    return name.endswith(("_scale", "_threshold"))


def _post_process(context: Context) -> Sequence[Tensor]:
    options = _options(context)
    op = DetectBoxes(
        classes=options["num_classes"],
        limit=options["max_detections"],
        divisors=tuple(options[f"{side}_scale"] for side in "yxhw"),
        least_score=options["nms_score_threshold"],
        most_overlap=options["nms_iou_threshold"],
        labels=options["max_classes_per_detection"],
        class_limit=options["detections_per_class"] if options["use_regular_nms"] else None,
    )
    return context.apply_many(op, *map(context.operand, range(3)))


def _suppression(context: Context) -> Sequence[Tensor]:
    """The kept boxes' indices and then zeros; in V5 their scores; and their count."""
    boxes, scores, (limit,) = context.operand(0), context.operand(1), context.integers(2, 1)
    expressible(not context.has(5) or not context.constant(5).any())
    # An overlap that equals the threshold suppresses a box here.
    most = np.nextafter(context.constant(3).astype(np.float32), np.float32(-1))
    operands = (
        context.reshaped(boxes, (1, *boxes.type.shape)),
        context.reshaped(scores, (1, 1, scores.type.size)),
        context.literal(most, DType.FLOAT32),
        context.operand(4),
    )
    count, rows = context.apply_many(SuppressBoxes(limit), *operands)
    picks = context.reshaped(context.apply(Slice.along((limit, 3), 1, 2, 3), rows), (limit,))
    indices, total = (context.apply(Cast(DType.INT32), each) for each in (picks, count))
    if not context.has(5):
        return indices, total
    is_kept = context.apply(Less(), context.apply(Range(limit)), count)
    picked, zero = context.apply(Gather(), scores, picks), context.literal(0, DType.FLOAT32)
    return indices, context.apply(Where(), is_kept, picked, zero), total


CONVERTERS: dict[str, Converter] = {
    "NON_MAX_SUPPRESSION_V4": _suppression,
    "NON_MAX_SUPPRESSION_V5": _suppression,
}

CUSTOM: dict[str, Converter] = {DETECTION: _post_process}
