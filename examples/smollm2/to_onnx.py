"""Downloads SmolLM2-135M-Instruct, and saves it as ONNX: `python to_onnx.py smollm2.onnx`.

The file is a decoder as transformers has it: the cache goes in as `past_key_values.*`, and comes
out longer as `present.*`. It gives the logits of the last token only.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, DynamicCache

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Decoder(torch.nn.Module):
    """Takes and gives the cache as plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, past: list[Any]) -> tuple[Any, ...]:
        cache = DynamicCache(config=self.model.config)
        for layer, (key, value) in zip(
            cache.layers, zip(past[::2], past[1::2], strict=True), strict=True
        ):
            layer.lazy_initialization(key, value)
            layer.keys, layer.values = key, value
        logits = self.model(input_ids, past_key_values=cache, logits_to_keep=1).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))


def save(model: Any, path: Path) -> None:
    config = model.config
    names = [f"{i}.{kind}" for i in range(config.num_hidden_layers) for kind in ("key", "value")]
    past = [torch.zeros(1, config.num_key_value_heads, 5, config.head_dim) for _ in names]
    torch.onnx.export(
        Decoder(model).eval(),
        (torch.ones(1, 7, dtype=torch.int64), past),
        path,
        input_names=["input_ids", *(f"past_key_values.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        dynamic_shapes=({1: "tokens"}, [{2: "past"} for _ in names]),
        dynamo=True,
        external_data=False,
        verbose=False,
    )


if __name__ == "__main__":
    save(AutoModelForCausalLM.from_pretrained(SOURCE, dtype=torch.float32), Path(sys.argv[1]))
