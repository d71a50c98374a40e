"""Gets the benchmark's ONNX models into a cache folder: `python -m benchmarks.onnx_models`.

All are float32 with batch 1. MiniLM is downloaded as it is published. The others are exported
from torch and transformers, with only their first output.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

SEQUENCE = 128
SUITE = ("mobilenetv2", "resnet50", "unet", "minilm", "distilgpt2", "vit", "whisper_enc")


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "arena-planner"
    return Path(os.environ.get("PLANNER_MODELS", default / "models"))


def model_path(name: str) -> Path:
    """The model's file, which is downloaded or exported if the cache lacks it."""
    if name not in _MAKERS:
        raise SystemExit(f"unknown model {name!r}. Use one of: {', '.join(_MAKERS)}.")
    path = cache_folder() / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            partial_path = Path(folder) / path.name
            _MAKERS[name](partial_path)
            partial_path.replace(path)
    return path


def model_dims(name: str) -> dict[str, int]:
    """The sizes of the dimensions that the model's file leaves open."""
    return {"batch_size": 1, "sequence_length": SEQUENCE} if name.startswith("minilm") else {}


def _download_minilm(file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", file), path)


def _export(build: Callable[[], tuple[Any, Any]], path: Path) -> None:
    import torch

    class FirstOutput(torch.nn.Module):
        def __init__(self, model: Any) -> None:
            super().__init__()
            self.model = model

        def forward(self, x: Any) -> Any:
            return self.model(x)[0]

    torch.manual_seed(0)
    model, example = build()
    torch.onnx.export(
        FirstOutput(model).eval(), (example,), path, dynamo=True, external_data=False, verbose=False
    )


def _mobilenetv2() -> tuple[Any, Any]:
    import torch
    from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

    # With the default range the activations vanish, and any output would look right.
    config = MobileNetV2Config(num_labels=1000, initializer_range=0.15)
    return MobileNetV2ForImageClassification(config), torch.randn(1, 3, 224, 224)


def _resnet18() -> tuple[Any, Any]:
    import torch
    from transformers import ResNetConfig, ResNetForImageClassification

    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    config = ResNetConfig(layer_type="basic", **sizes)
    return ResNetForImageClassification(config), torch.randn(1, 3, 224, 224)


def _image_classifier(source: str) -> tuple[Any, Any]:
    import torch
    from transformers import AutoModelForImageClassification

    return AutoModelForImageClassification.from_pretrained(source), torch.randn(1, 3, 224, 224)


def _distilgpt2() -> tuple[Any, Any]:
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False)
    return model, torch.randint(1000, (1, SEQUENCE))


def _whisper_encoder() -> tuple[Any, Any]:
    import torch
    from transformers import WhisperModel

    return WhisperModel.from_pretrained("openai/whisper-tiny").encoder, torch.randn(1, 80, 3000)


def _unet() -> tuple[Any, Any]:
    import torch
    from torch import nn

    def level(inputs: int, outputs: int) -> Any:
        layers = []
        for channels in (inputs, outputs):
            convolution = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
        return nn.Sequential(*layers)

    class UNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.down = nn.ModuleList(map(level, (3, 16, 32), (16, 32, 64)))
            self.bottom = level(64, 128)
            self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in (64, 32, 16))
            self.up = nn.ModuleList(level(2 * n, n) for n in (64, 32, 16))
            self.head = nn.Conv2d(16, 2, 1)

        def forward(self, x: Any) -> Any:
            skips = []
            for down in self.down:
                skips.append(down(x))
                x = nn.functional.max_pool2d(skips[-1], 2)
            x = self.bottom(x)
            for grow, up in zip(self.grow, self.up, strict=True):
                x = up(torch.cat([skips.pop(), grow(x)], dim=1))
            return (self.head(x),)

    return UNet(), torch.randn(1, 3, 256, 256)


def _smollm2(path: Path) -> None:
    example = Path(__file__).resolve().parents[1] / "examples" / "smollm2" / "to_onnx.py"
    subprocess.run([sys.executable, example, path], check=True)


def _to_four_bits(source: Path, path: Path) -> None:
    """By ONNX Runtime's quantiser, in blocks of 32. It takes only weights that are not computed."""
    import onnx
    from onnx.numpy_helper import from_array, to_array
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.load(source)
    stored = {each.name: each for each in model.graph.initializer}
    for node in [n for n in model.graph.node if n.op_type == "Transpose" and n.input[0] in stored]:
        model.graph.initializer.append(
            from_array(to_array(stored[node.input[0]]).T, node.output[0])
        )
        model.graph.node.remove(node)
    kinds = ("MatMul", "Gather")
    quantiser = MatMulNBitsQuantizer(
        model, block_size=32, is_symmetric=True, op_types_to_quantize=kinds
    )
    quantiser.process()
    onnx.save(quantiser.model.model, path)


_MAKERS: dict[str, Callable[[Path], None]] = {
    "minilm": partial(_download_minilm, "onnx/model.onnx"),
    "minilm_quantized": partial(_download_minilm, "onnx/model_quantized.onnx"),
    "mobilenetv2": partial(_export, _mobilenetv2),
    "resnet18": partial(_export, _resnet18),
    "unet": partial(_export, _unet),
    "resnet50": partial(_export, partial(_image_classifier, "microsoft/resnet-50")),
    "whisper_enc": partial(_export, _whisper_encoder),
    "distilgpt2": partial(_export, _distilgpt2),
    "smollm2": _smollm2,
    "smollm2_4bit": lambda path: _to_four_bits(model_path("smollm2"), path),
    "vit": partial(_export, partial(_image_classifier, "google/vit-base-patch16-224")),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"default: {' '.join(_MAKERS)}")
    for name in parser.parse_args().models or _MAKERS:
        print(model_path(name), flush=True)


if __name__ == "__main__":
    main()
