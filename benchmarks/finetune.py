"""Fine-tunes a torchvision ResNet-50 on Kather tiles.

Lower precision behaves differently on ImageNet weights and on weights that were trained on tissue, so every
layer is trained, as it would be in a model that a lab brings.
"""

import csv
import io
import json
import zipfile

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torchvision.models import resnet50

from benchmarks.paths import KATHER, RESNET
from benchmarks.peers.resnet import decode

PRETRAINED = "timm/resnet50.tv_in1k"
TRAINING_TILES = 1600
TEST_TILES = 320
BATCH = 16
LEARNING_RATE = 2e-4


def pretrained_resnet50(classes: int) -> torch.nn.Module:
    network = resnet50()
    network.load_state_dict(load_file(hf_hub_download(PRETRAINED, "model.safetensors")))
    network.fc = torch.nn.Linear(network.fc.in_features, classes)
    return network.to(memory_format=torch.channels_last)


def finetune() -> None:
    """Writes the weights, with the class names and the accuracy on unseen tiles as their metadata."""
    torch.manual_seed(0)
    with zipfile.ZipFile(KATHER) as archive:
        rows = list(csv.DictReader(io.StringIO(archive.read("labels.csv").decode())))
        tiles = [archive.read(row["file"]) for row in rows]
    classes = sorted({row["label"] for row in rows})
    labels = torch.tensor([classes.index(row["label"]) for row in rows])
    order = torch.randperm(len(rows))
    training, test = torch.split(order[:TRAINING_TILES], BATCH), torch.split(order[-TEST_TILES:], BATCH)

    network = pretrained_resnet50(len(classes))

    def logits(batch: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = network(decode([tiles[index] for index in batch]))
        return scores

    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=len(training))
    for batch in training:
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(logits(batch), labels[batch]))
        optimizer.step()
        schedule.step()

    network.eval()
    with torch.inference_mode():
        correct = sum(int((logits(batch).argmax(1) == labels[batch]).sum()) for batch in test)
    save_file(
        {name: tensor.contiguous() for name, tensor in network.state_dict().items()},
        RESNET,
        metadata={"classes": json.dumps(classes), "accuracy": f"{correct / TEST_TILES:.1%}"},
    )
