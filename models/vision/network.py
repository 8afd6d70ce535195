"""The backbone in PyTorch. Importing this module imports torch."""

from typing import TYPE_CHECKING, Any

import safetensors.torch
import timm
import torch
from torch.nn import functional

from models.errors import InputError

if TYPE_CHECKING:
    from models.vision.backbone import Backbone


def build(architecture: str, image_size: int | None = None, **options: Any) -> Any:
    """The timm model, giving its stages' feature maps."""
    sized: dict[str, Any] = {"img_size": image_size} if image_size else {}
    return timm.create_model(architecture, features_only=True, **sized, **options)


def dump_weights(module: torch.nn.Module) -> bytes:
    return safetensors.torch.save({name: value.contiguous().cpu() for name, value in module.state_dict().items()})


class Network(torch.nn.Module):
    """From 8-bit pixels [n, height, width, 3] to features [n, rows, columns, channels].

    The channels are those of each chosen stage, of each of the backbone's networks in turn.
    """

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, backbone: "Backbone") -> None:
        super().__init__()
        self.peers = torch.nn.ModuleList()
        for weights in backbone.weights:
            peer = build(backbone.architecture, backbone.image_size, out_indices=tuple(backbone.stages))
            if peer.load_state_dict(safetensors.torch.load(weights.read()), strict=False).missing_keys:
                raise InputError(f"The weights are not those of a {backbone.architecture}.")
            self.peers.append(peer)
        self._cells = backbone.cells
        self.register_buffer("mean", 255 * torch.tensor(backbone.preprocessing.mean).view(1, 3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(backbone.preprocessing.std).view(1, 3, 1, 1))
        self.eval()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        x = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        maps = [
            self._pooled(features.permute(0, 3, 1, 2) if getattr(peer, "output_fmt", "") == "NHWC" else features)
            for peer in self.peers
            for features in peer(x)
        ]
        return torch.cat(maps, dim=1).permute(0, 2, 3, 1)

    def _pooled(self, features: torch.Tensor) -> torch.Tensor:
        if self._cells is None:
            return features
        rows, columns = map(int, features.shape[2:])
        if rows % self._cells[0] or columns % self._cells[1]:
            return functional.adaptive_avg_pool2d(features, self._cells)
        return functional.avg_pool2d(features, (rows // self._cells[0], columns // self._cells[1]))
