"""Pretrained weights by their timm name: from a local file if there is one, and else by one download."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel
from upath import UPath

from models.errors import InputError
from models.files import Blob, cache_key, remembered
from models.vision.backbone import Backbone
from models.vision.preprocessing import Tiling, Whole

FIXED_SIZE = 224


class Pretrained(BaseModel):
    architecture: str
    sha256: str
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    image_size: int | None
    strides: list[int]

    @property
    def middle_stages(self) -> list[int]:
        """Those of stride 4 to 16, which tell tissues apart better than the last, tuned to ImageNet's objects."""
        middle = [place - len(self.strides) for place, stride in enumerate(self.strides) if 4 <= stride <= 16]
        return middle if middle and len(set(self.strides)) > 1 else [-1]

    def backbone(self, preprocessing: Whole | Tiling, cache: UPath) -> Backbone:
        return Backbone(
            architecture=self.architecture,
            image_size=self.image_size,
            weights=[Blob(cache / self.sha256, self.sha256)],
            stages=self.middle_stages if isinstance(preprocessing, Tiling) else [-1],
            preprocessing=preprocessing.model_copy(update={"mean": self.mean, "std": self.std}),
        )


def pretrained(name: str, folder: Path, cache: UPath) -> Pretrained:
    local = next((file for suffix in ("safetensors", "pth") if (file := folder / f"{name}.{suffix}").exists()), None)
    stamp = local and (local.stat().st_size, local.stat().st_mtime)
    return Pretrained(**remembered(cache / f"{cache_key(name, stamp)}.json", lambda: _fetch(name, local, cache)))


def _fetch(name: str, local: Path | None, cache: UPath) -> dict[str, Any]:
    import timm
    from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

    from models.vision.network import build, dump_weights

    architecture = name.partition(".")[0]
    is_published = name in {*timm.list_pretrained(), *timm.list_models(pretrained=True)}
    if not timm.is_model(architecture) or not (is_published or local):
        raise InputError(f"timm has no pretrained weights named {name!r}, and the backbones folder has no such file.")
    known = name if is_published else architecture
    config = timm.get_pretrained_cfg(known)
    image_size = FIXED_SIZE if config and config.fixed_input_size else None
    try:
        module = build(known, image_size, pretrained=True, pretrained_cfg_overlay=local and {"file": str(local)})
    except Exception as error:  # timm, torch and the hub's client each have errors of their own for this
        raise InputError(
            f"The weights {name!r} could not be {'read' if local else 'downloaded'}, or give no feature maps. "
            f"Put timm's model.safetensors for them in the backbones folder, as {name}.safetensors."
        ) from error
    return {
        "architecture": architecture,
        "sha256": Blob.write(cache, dump_weights(module)).sha256,
        "mean": config.mean if config and is_published else IMAGENET_DEFAULT_MEAN,
        "std": config.std if config and is_published else IMAGENET_DEFAULT_STD,
        "image_size": image_size,
        "strides": module.feature_info.reduction(),
    }
