"""Downloads timm's ResNet-18, and writes its weights beside classify.lam with Keras's names and layouts.

It needs `pip install huggingface_hub`.
"""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file

STATISTICS = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_variance": "running_var"}


def convolutions():
    """timm's names for each convolution and the normalization after it, in the order that classify.lam has them."""
    yield "conv1", "bn1"
    for stage in range(1, 5):
        for block in range(2):
            prefix = f"layer{stage}.{block}"
            yield f"{prefix}.conv1", f"{prefix}.bn1"
            yield f"{prefix}.conv2", f"{prefix}.bn2"
            if stage > 1 and block == 0:
                yield f"{prefix}.downsample.0", f"{prefix}.downsample.1"


def converted(timm):
    weights = {"dense/kernel": timm["fc.weight"].T, "dense/bias": timm["fc.bias"]}
    for number, (conv, norm) in enumerate(convolutions()):
        suffix = f"_{number}" if number else ""
        weights[f"conv2d{suffix}/kernel"] = timm[f"{conv}.weight"].transpose(2, 3, 1, 0)  # from [out, in, y, x]
        for ours, theirs in STATISTICS.items():
            weights[f"batch_normalization{suffix}/{ours}"] = timm[f"{norm}.{theirs}"]
    return {name: np.ascontiguousarray(values) for name, values in weights.items()}


if __name__ == "__main__":
    source = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    save_file(converted(load_file(source)), Path(__file__).with_name("resnet18.safetensors"))
