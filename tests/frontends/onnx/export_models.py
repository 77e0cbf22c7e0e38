"""Exports networks from PyTorch with dynamic axes: `python export_models.py FOLDER [NAME ...]`.

It needs torch, timm and onnxscript, which Lamina does not. A timm name with a tag, such as `resnet18.a1_in1k`, gets its
trained weights from Hugging Face. Any other gets random ones. `compare_models.py` checks the files.
"""

import argparse
from pathlib import Path

import timm
import torch
import torchvision
from torch import nn
from torch.nn import functional

TRAINED = ("resnet18.a1_in1k", "mobilenetv2_100.ra_in1k", "efficientnet_b0.ra_in1k")


class UNet(nn.Module):
    """It pads each upsampled image to the size of its skip connection, so it takes any size."""

    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(self.block(a, b) for a, b in ((3, 8), (8, 16), (16, 32), (32, 64)))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * c, c, 2, 2) for c in (32, 16, 8))
        self.up = nn.ModuleList(self.block(2 * c, c) for c in (32, 16, 8))
        self.head = nn.Conv2d(8, 2, 1)

    @staticmethod
    def block(inputs, filters):
        return nn.Sequential(nn.Conv2d(inputs, filters, 3, padding=1), nn.GroupNorm(4, filters), nn.ReLU())

    def forward(self, image):
        skips = [x := self.down[0](image)]
        for block in self.down[1:]:
            skips.append(x := block(functional.max_pool2d(x, 2)))
        for grow, block, skip in zip(self.grow, self.up, skips[-2::-1], strict=True):
            x = grow(x)
            dy, dx = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
            x = block(torch.cat([skip, functional.pad(x, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2])], 1))
        return functional.interpolate(self.head(x), scale_factor=1.5, mode="bilinear")


def network(name):
    if name == "unet":
        return UNet()
    if name.startswith("torchvision/"):
        options = {"weights_backbone": None} if "lraspp" in name or "deeplab" in name else {}
        return torchvision.models.get_model(name.removeprefix("torchvision/"), **options)
    return timm.create_model(name, pretrained="." in name)


def scale_well(model, size):
    """Default weights shut off residual branches, and make the output vanish."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
            nn.init.uniform_(module.weight, 0.3, 0.8)
    for name, parameter in model.named_parameters():
        if name.endswith("gamma"):
            nn.init.constant_(parameter, 0.5)
    model.train()(torch.randn(2, 3, size, size))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=TRAINED, help="of timm, `torchvision/NAME` or `unet`")
    parser.add_argument("--dynamo", action="store_true", help="use the newer exporter, which writes external data")
    parser.add_argument("--opset", type=int)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--fixed-image", action="store_true", help="leave only the batch open")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    for name in options.names:
        model = network(name)
        if "." not in name:
            with torch.no_grad():
                scale_well(model, options.size)
        axes = {0: "batch"} if options.fixed_image else {0: "batch", 2: "height", 3: "width"}
        dynamic = {"dynamic_shapes": [axes]} if options.dynamo else {"dynamic_axes": {"input": axes}}
        path = options.folder / f"{Path(name).name.partition('.')[0]}{'_dynamo' * options.dynamo}.onnx"
        example = torch.randn(2, 3, options.size, options.size)
        settings = {"input_names": ["input"], "opset_version": options.opset, "dynamo": options.dynamo}
        torch.onnx.export(model.eval(), (example,), path, verbose=False, **settings, **dynamic)
        print(path, flush=True)


if __name__ == "__main__":
    main()
