import numpy as np
import pytest
from upath import UPath

from models.errors import InputError
from models.vision.arithmetic import Agreement, pooled
from models.vision.backbone import pretrained
from models.vision.engines import has_gpu
from models.vision.frozen import frozen_intake, full_precision, with_fallback
from tests.samples import tile


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return UPath(tmp_path_factory.mktemp("backbones"))


@pytest.fixture(scope="module")
def backbone(cache):
    return pretrained("resnet50.tv_in1k", (96, 96), cache / "none", cache)


@pytest.fixture(scope="module")
def int8(backbone, cache):
    if has_gpu():
        pytest.skip("With a GPU, models are trained in f32.")
    images = [cache / f"{seed}.png" for seed in range(8)]
    for seed, image in enumerate(images):
        image.write_bytes(tile("tumour", seed))
    return with_fallback(frozen_intake(backbone, "auto", cache), images, cache)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_pytorch_and_openvino_give_the_same_features(backbone, cache, device):
    from models.vision.engines import TorchEngine

    if device == "cuda" and not has_gpu():
        pytest.skip("There is no GPU.")
    intake = full_precision(backbone, cache)
    assert intake.validated.passes(TorchEngine(backbone, device), intake.probe_images)


def test_where_int8_fails_its_probes_shifted_f32_stands_in(int8, cache):
    broken = int8.model_copy(update={"validated": int8.validated.model_copy(update={"probes": 2 * int8.probes()})})
    own, fallback, full = int8.start(cache), broken.start(cache), full_precision(int8.backbone, cache).start(cache)
    assert (own.arithmetic.precision, fallback.arithmetic.precision) == ("int8", "f32")
    assert len({own.key, fallback.key, full.key}) == 3
    expected, shifted, plain = (
        np.stack([reader.features(tile("tumour", seed)) for seed in range(20, 26)]) for reader in (own, fallback, full)
    )
    assert np.linalg.norm(shifted - expected) < np.linalg.norm(plain - expected)
    with pytest.raises(InputError, match="probe images"):
        broken.model_copy(update={"fallback": None}).start(cache)


def test_a_lower_precision_that_disagreed_is_never_used(int8, cache):
    agreement = Agreement(images=400, same_label=0.96, same_label_when_sure=1, mean_difference=0.01)
    faster = [int8.validated.model_copy(update={"agreement": agreement})]
    reader = full_precision(int8.backbone, cache).model_copy(update={"faster": faster}).start(cache)
    assert reader.arithmetic.precision == "f32"
    assert "int8 is not used: on 400 images it gave the same label as f32 for 96.0%" in reader.reason
    np.testing.assert_allclose(pooled(reader.engine, int8.probe_images), reader.arithmetic.probes, atol=1e-4)


@pytest.mark.parametrize(
    ("rows", "sure", "unsure", "nudge", "suffices"),
    [
        (400, 0, 12, 0, True),
        (400, 0, 13, 0, False),
        (400, 2, 0, 0, False),
        (400, 0, 0, 0.031, False),
        (298, 0, 0, 0, False),
    ],
)
def test_the_bar_for_agreement(rows, sure, unsure, nudge, suffices):
    reference = np.repeat([[0.95, 0.05], [0.51, 0.49]], rows // 2, axis=0)
    other = reference + np.array([nudge, -nudge])
    other[:sure], other[rows - unsure :] = [0.4, 0.6], [0.49, 0.51]
    assert Agreement.measure(reference, other).suffices == suffices


def test_weights_come_from_a_local_file_when_there_is_one(backbone, cache, tmp_path):
    import safetensors.torch
    import torchvision

    safetensors.torch.save_file(torchvision.models.resnet50().state_dict(), tmp_path / "resnet50.tv_in1k.safetensors")
    assert pretrained("resnet50.tv_in1k", (96, 96), tmp_path, cache).weights.sha256 != backbone.weights.sha256
    with pytest.raises(InputError, match="no pretrained weights named"):
        pretrained("resnet50.absent", (96, 96), tmp_path, cache)
