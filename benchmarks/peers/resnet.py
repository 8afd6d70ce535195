"""The image model as the peers serve it: torchvision's ResNet-50, eager, in inference mode."""

import io

import torch
from PIL import Image
from safetensors.torch import load_file
from torchvision.models import ResNet50_Weights, resnet50

from benchmarks.paths import RESNET

PREPROCESS = ResNet50_Weights.IMAGENET1K_V1.transforms()  # resize to 256, crop 224, ImageNet statistics


def decode(files: list[bytes]) -> torch.Tensor:
    return torch.stack([PREPROCESS(Image.open(io.BytesIO(file)).convert("RGB")) for file in files])


class Model:
    def __init__(self) -> None:
        weights = load_file(RESNET)
        self.network = resnet50(num_classes=len(weights["fc.bias"]))
        self.network.load_state_dict(weights)
        self.network.eval().to(memory_format=torch.channels_last)

    def predict(self, files: list[bytes]) -> list[list[float]]:
        with torch.inference_mode():
            probabilities: list[list[float]] = self.network(decode(files)).softmax(1).tolist()
        return probabilities
