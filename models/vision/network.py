"""The backbone in PyTorch. Importing this module imports torch."""

import safetensors.torch
import timm
import torch

from models.vision.preprocessing import Preprocessing


def build(architecture: str, **options: object) -> torch.nn.Module:
    """The timm model up to its last feature map."""
    return timm.create_model(architecture, features_only=True, out_indices=(-1,), **options)  # type: ignore[arg-type]


def dump_weights(module: torch.nn.Module) -> bytes:
    return safetensors.torch.save({name: value.contiguous() for name, value in module.state_dict().items()})


class Network(torch.nn.Module):
    """From 8-bit pixels [n, height, width, 3] to a feature map [n, rows, columns, channels]."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, architecture: str, weights: bytes, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.backbone = build(architecture)
        self.backbone.load_state_dict(safetensors.torch.load(weights))
        self.register_buffer("mean", 255 * torch.tensor(preprocessing.mean).view(1, 3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(preprocessing.std).view(1, 3, 1, 1))
        self.eval()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.backbone((pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std)[0]
        return features.permute(0, 2, 3, 1)
