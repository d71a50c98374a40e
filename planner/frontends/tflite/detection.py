"""The post-process of SSD detectors, a custom operator that LiteRT and TFLM both have."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from flatbuffers import flexbuffers

from ir.errors import GraphError
from ir.graph import Tensor
from ir.ops.detection import DetectBoxes
from planner.formats.tflite.builtins import DETECTION
from planner.frontends.tflite.scope import Context, Converter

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


CUSTOM: dict[str, Converter] = {DETECTION: _post_process}
