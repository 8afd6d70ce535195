from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field
from upath import UPath

from models.errors import InputError
from models.files import Blob, cache_key, remembered
from models.parts import Part
from models.vision.preprocessing import Preprocessing

if TYPE_CHECKING:
    from models.vision.network import Network


class Backbone(Part):
    """A timm architecture, its full-precision weights as safetensors, and the input that they expect."""

    # timm would fetch from a name such as `hf-hub:x`, so one in an uploaded checkpoint must be plain.
    architecture: str = Field(pattern=r"^[a-z0-9_]+$")
    weights: Blob
    preprocessing: Preprocessing

    @property
    def key(self) -> str:
        return cache_key(self.architecture, self.weights.sha256, self.preprocessing.model_dump())

    def network(self) -> "Network":
        from models.vision.network import Network

        return Network(self.architecture, self.weights.read(), self.preprocessing)


def pretrained(name: str, size: tuple[int, int], folder: Path, cache: UPath) -> Backbone:
    """From `NAME.safetensors` in the folder if it is there, and else by one download from Hugging Face."""
    local = folder / f"{name}.safetensors"
    stamp = (local.stat().st_size, local.stat().st_mtime) if local.exists() else None

    def fetch() -> dict[str, object]:
        import timm

        from models.vision.network import build, dump_weights

        if name not in {*timm.list_pretrained(), *timm.list_models(pretrained=True)} and not stamp:
            raise InputError(f"timm has no pretrained weights named {name!r}.")
        try:
            source = {"file": str(local)} if stamp else None
            module = build(name, pretrained=True, pretrained_cfg_overlay=source)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"The weights {name!r} could not be {'read' if stamp else 'downloaded'}. Put timm's "
                f"model.safetensors for them in the backbones folder, as {local.name}."
            ) from error
        config: dict[str, object] = module.pretrained_cfg  # type: ignore[assignment]
        weights = Blob.write(cache, dump_weights(module))
        return {"sha256": weights.sha256, "mean": config["mean"], "std": config["std"]}

    found = remembered(cache / f"{cache_key(name, stamp)}.json", fetch)
    return Backbone(
        architecture=name.partition(".")[0],
        weights=Blob(cache / found["sha256"], found["sha256"]),
        preprocessing=Preprocessing(resize=size, crop=None, mean=found["mean"], std=found["std"]),
    )
