import base64
import contextlib

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.samples import RECORD, tile, tile_pixels
from tests.service.conftest import QUICK
from tests.service.server import KEY

AUTH = {"Authorization": f"Bearer {KEY}"}  # the client writes into the headers that it is given


@pytest.fixture
def triton(server):
    with contextlib.closing(InferenceServerClient(server.base_url.netloc.decode())) as client:
        yield client


def tensor(name, values, binary=True):
    return InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype)).set_data_from_numpy(values, binary)


@pytest.fixture(scope="module")
def numeric(server, table):
    server.run("train", dataset=table, model="numeric", ignore=["Pain"], **QUICK)


def test_health_and_metadata(triton, trained):
    assert triton.is_server_live() and triton.is_server_ready()
    assert triton.get_server_metadata(AUTH)["extensions"] == ["binary_tensor_data"]
    assert triton.is_model_ready("clinic", "1", AUTH) and not triton.is_model_ready("absent", headers=dict(AUTH))
    inputs = triton.get_model_metadata("clinic", headers=dict(AUTH))["inputs"]
    assert [(each["name"], each["datatype"]) for each in inputs][-2:] == [("Pulse", "FP64"), ("Pain", "BYTES")]
    with pytest.raises(InferenceServerException, match="API key"):
        triton.get_model_metadata("clinic")


@pytest.mark.parametrize(("binary", "rows"), [(True, 2), (False, 2), (True, 5000)])
def test_a_tensor_for_each_column_answers_as_json_does(server, triton, trained, binary, rows):
    records = [RECORD, RECORD | {"Glucose": 80, "BMI": None}]
    columns = {
        name: np.array([[each[name]] for each in records] * (rows // 2), object if name == "Pain" else float)
        for name in RECORD
    }
    outputs = None if binary else [InferRequestedOutput(name, False) for name in ("review", "label", "probabilities")]
    inputs = [tensor(name, values, binary) for name, values in columns.items()]
    result = triton.infer("clinic", inputs, "1", outputs, "call-7", headers=dict(AUTH))
    expected = server.predict("clinic@1", *records).json()["predictions"]
    np.testing.assert_allclose(
        result.as_numpy("probabilities")[-2:], [list(each["probabilities"].values()) for each in expected], rtol=1e-6
    )
    assert result.as_numpy("label")[:2].astype(str).tolist() == ["Yes", "No"]
    assert result.as_numpy("review")[:2].tolist() == [each["review"] for each in expected]
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("call-7", "1")


@pytest.mark.parametrize("data", [[61, 148.5, None, 70], [[61, 148.5, None, 70]]])
def test_one_matrix_may_be_flat_or_nested(server, numeric, data):
    request = {
        "inputs": [{"name": "input", "datatype": "FP32", "shape": [1, 4], "data": data}],
        "outputs": [{"name": "probabilities"}],
    }
    [output] = server.post("/v2/models/numeric/infer", json=request).json()["outputs"]
    assert output["data"] == list(server.answer("numeric", RECORD | {"BMI": None})["probabilities"].values())


def test_images_go_as_files_or_as_pixels(server, triton, tissue):
    files, pixels = (
        np.array([tile("tumour", 5), tile("normal", 6)], object),
        np.stack([tile_pixels("tumour", 5), tile_pixels("normal", 6)]),
    )
    expected = [list(server.answer("tissue", each)["probabilities"].values()) for each in files]
    for image in (
        tensor("image", files),
        tensor("image", pixels),
        tensor("image", np.array([base64.b64encode(each) for each in files], object), False),
    ):
        np.testing.assert_allclose(
            triton.infer("tissue", [image], headers=dict(AUTH)).as_numpy("probabilities"), expected, rtol=1e-5
        )


@pytest.mark.parametrize(
    ("model", "change", "cause"),
    [
        ("numeric", {"shape": [1, 5]}, "4 element(s)"),
        ("numeric", {"shape": [2, 2]}, "[rows, 4]"),
        ("numeric", {"shape": [-1, 4]}, "shape"),
        ("numeric", {"datatype": "FLOAT"}, "unknown datatype"),
        ("numeric", {"data": [[1], [2, 3], "x", {}]}, "not FP64"),
        ("numeric", {"data": [1, 1e300, 1, 1]}, "Row 0"),
        ("numeric", {"datatype": "BYTES", "shape": [5], "data": ["hello"]}, "1 element(s)"),
        ("numeric", {"name": "Age", "shape": [4]}, "no column"),
        ("numeric", {"parameters": {"binary_data_size": 32}}, "cut short"),
        ("clinic", {"shape": [1, 5], "data": [1] * 5}, "holds words"),
    ],
)
def test_a_bad_tensor_is_a_400_that_names_the_cause(server, numeric, trained, model, change, cause):
    given = {"name": "input", "datatype": "FP64", "shape": [1, 4], "data": [61, 148.5, 31, 70]} | change
    response = server.post(f"/v2/models/{model}/infer", json={"inputs": [given]})
    assert (response.status_code, list(response.json())) == (400, ["error"])
    assert cause in response.json()["error"]
