"""Reading ResNet-50 weights that were trained elsewhere. Importing this module imports torch."""

import io
import pickle
import zipfile

import safetensors.torch
import torch
from safetensors import SafetensorError

from models.classifiers.logistic import Linear
from models.errors import InputError, listing
from models.vision.network import build, dump_weights

MOST_BYTES = 1 << 30
_CONTAINERS = ("state_dict", "model_state_dict", "model")
_FIRST_LAYER = "layer1.0.conv1.weight"


def read_resnet50(content: bytes) -> tuple[bytes, Linear]:
    """The backbone as safetensors, and the last layer."""
    tensors = _tensors(content)
    # DataParallel, torch.compile and Lightning each put a prefix on every name.
    prefix = next((name.removesuffix(_FIRST_LAYER) for name in tensors if name.endswith(_FIRST_LAYER)), "")
    tensors = {name.removeprefix(prefix): value for name, value in tensors.items()}
    backbone = build("resnet50")
    shapes = {name: value.shape for name, value in backbone.state_dict().items()}
    classes = tensors["fc.bias"].numel() if "fc.bias" in tensors else 0
    shapes |= {"fc.weight": torch.Size([classes, 2048]), "fc.bias": torch.Size([classes])}
    problems = {
        "it lacks": [name for name in shapes if name not in tensors and "num_batches" not in name],
        "it also has": [name for name in tensors if name not in shapes],
        "the shape is wrong for": [name for name, t in tensors.items() if t.shape != shapes.get(name, t.shape)],
    }
    for problem, names in problems.items():
        if names:
            raise InputError(f"The file is not a torchvision or timm ResNet-50: {problem} {listing(names, 3)}.")
    if broken := [name for name, value in tensors.items() if not value.float().isfinite().all()]:
        raise InputError(f"The weights {listing(broken, 3)} hold NaN or infinity.")
    weights, bias = tensors.pop("fc.weight").float().T.contiguous(), tensors.pop("fc.bias").float()
    if classes == 1:  # one logit, for the second of two classes
        weights, bias = (torch.cat([torch.zeros_like(each), each], dim=-1) for each in (weights, bias))
    backbone.load_state_dict(tensors, strict=False)
    return dump_weights(backbone), Linear(weights=weights.numpy(), bias=bias.numpy())


def _tensors(content: bytes) -> dict[str, torch.Tensor]:
    try:
        if content[8:9] == b"{":
            return safetensors.torch.load(content)
        if zipfile.is_zipfile(file := io.BytesIO(content)):
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MOST_BYTES:
                raise InputError("The weights unpack to over 1 GiB, the limit.")
        elif not content.startswith(b"\x80"):
            raise ValueError
        loaded = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            "The file is a pickle that holds more than weights, so it was not loaded. "
            "Save `model.state_dict()` alone, best as .safetensors."
        ) from None
    except (SafetensorError, RuntimeError, ValueError, EOFError, LookupError, zipfile.BadZipFile):
        raise InputError("The file is no Microtome checkpoint, and no .safetensors, .pt or .pth weights.") from None
    if isinstance(loaded, dict):
        loaded = next((loaded[key] for key in _CONTAINERS if isinstance(loaded.get(key), dict)), loaded)
    if not isinstance(loaded, dict) or not all(isinstance(value, torch.Tensor) for value in loaded.values()):
        raise InputError("The file holds no state dict. Save `model.state_dict()`.")
    return {str(name): value.detach() for name, value in loaded.items()}
