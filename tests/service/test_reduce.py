import io

import h5py
import numpy as np
import pytest
import scipy.io
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import StandardScaler

from tests.samples import RECORD, clinic, cube, encoded, envi, from_csv, npy, tile, tile_pixels, tiles, to_csv, zipped
from tests.service.conftest import PATIENT, QUICK
from tests.service.server import problem


def artifact(server, job, name):
    return io.BytesIO(server.get(f"/v1/jobs/{job['id']}/artifacts/{name}").raise_for_status().content)


def reduced_file(server, job):
    return h5py.File(artifact(server, job, "reduced.h5"))


def shares(x, count):
    return PCA(count, svd_solver="full").fit(StandardScaler().fit_transform(x.astype(float))).explained_variance_ratio_


def test_a_table_gives_a_file_a_dataset_plots_and_a_model_that_all_agree(server, table):
    job = server.run("reduce", dataset=table, label="Outcome", components=3, model="flat")
    assert job["artifacts"] == ["reduced.h5", "scree.png", "components.png", "correlation.png"]
    assert all(Image.open(artifact(server, job, name)).width > 600 for name in job["artifacts"][1:])
    with reduced_file(server, job) as file:
        reduced = file["reduced"][:]
        assert list(file["ids"].asstr()) == [row["id"] for row in clinic()]
        assert list(file["labels"].asstr()) == [row["Outcome"] for row in clinic()]
        assert list(file["columns"].asstr()) == [
            "Age",
            "Glucose",
            "BMI",
            "Pulse",
            "Pain=Mild",
            "Pain=None",
            "Pain=Severe",
        ]
        raw = [
            *(clinic()[1][name] for name in list(RECORD)[:4]),
            *(clinic()[1]["Pain"] == p for p in ("Mild", "None", "Severe")),
        ]
        np.testing.assert_allclose((raw - file["mean"][:]) / file["scale"][:] @ file["components"][:].T, reduced[1])
        np.testing.assert_allclose(file["explained_variance"], reduced.var(axis=0, ddof=1))
        assert list(file["explained_variance_ratio"]) == job["result"]["explained_variance_ratio"]

    derived = server.get(f"/v1/datasets/{job['result']['dataset']}").json()
    assert ([column["name"] for column in derived["columns"]], derived["parent"]) == (
        ["id", "Outcome", "PC1", "PC2", "PC3"],
        table,
    )
    assert [float(row["PC2"]) for row in from_csv(server.get(f"/v1/datasets/{derived['id']}/data").text)] == list(
        reduced[:, 1]
    )

    checkpoint = server.get("/v1/models/flat/checkpoint").content
    server.post("/v1/models/flat-again/versions", files={"file": checkpoint}).raise_for_status()
    *answers, bad = server.post(
        "/v1/models/flat/transform", json={"records": [*clinic()[:5], RECORD | {"Age": "x"}]}
    ).json()["results"]
    by_csv = server.post("/v1/models/flat-again/transform", files={"file": ("a.csv", to_csv(clinic()[:5]))}).json()[
        "results"
    ]
    for each in (answers, by_csv):
        np.testing.assert_allclose([answer["values"] for answer in each], reduced[:5])
    assert "'Age'" in bad["error"]["detail"]
    assert "/transform" in problem(server.predict("flat", RECORD), 422)
    assert "projection" in problem(server.post("/v1/jobs/predict", json={"dataset": table, "model": "flat"}), 422)
    assert server.get("/v1/models/flat").json()["projection"]["components"] == ["PC1", "PC2", "PC3"]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"components": 8}, "the maximum is 7"),
        ({"method": "lda", "components": 2}, "the maximum is 1"),
        ({"method": "lda", "label": None}, "LDA needs labels"),
        ({"over": "channels"}, "`over` must be `rows`"),
        ({"components": 0}, "`components"),
    ],
)
def test_an_impossible_reduction_is_refused_at_once(server, table, request_, cause):
    assert cause in problem(server.post("/v1/jobs/reduce", json={"dataset": table, "label": "Outcome"} | request_), 422)


@pytest.mark.parametrize("solver", ["qr", "randomized"])
def test_dask_mls_solvers_run_on_the_cluster_and_agree(server, table, solver):
    results = [server.run("reduce", dataset=table, components=2, solver=each)["result"] for each in (solver, None)]
    assert [result["solver"] for result in results] == [solver, "moments"]
    assert results[0]["explained_variance"] == pytest.approx(results[1]["explained_variance"], rel=1e-6)


def test_training_on_a_derived_dataset_is_training_on_its_root_with_its_steps(server):
    root, options = server.dataset(clinic(seed=9)), {"label": "Outcome", "ignore": ["Age"]}
    first = server.run("reduce", dataset=root, components=5, model="first", **options)["result"]["dataset"]
    on_derived = server.run("train", dataset=first, model="derived")["result"]
    assert (
        on_derived["metrics"]
        == server.run("train", dataset=root, model="stepped", reduce={"components": 5}, **options)["result"]["metrics"]
    )
    second = server.run("reduce", dataset=first, method="lda")["result"]["dataset"]
    chained = server.run("train", dataset=second, model="twice-reduced", **QUICK)["result"]
    assert ([step["method"] for step in chained["reduce"]], chained["metrics"]["roc_auc"] > 0.85) == (
        ["pca", "lda"],
        True,
    )
    assert (
        server.answer("twice-reduced", {name: value for name, value in RECORD.items() if name != "Age"})["label"]
        == "Yes"
    )

    assert server.delete(f"/v1/datasets/{root}").json()["datasets"] == [first, second]
    assert server.delete(f"/v1/datasets/{root}", params={"cascade": True}).status_code == 204
    assert [server.get(f"/v1/datasets/{each}").status_code for each in (root, first, second)] == [404] * 3
    assert not [
        file for file in server.data.glob(f"store/jobs/{first}/**/*") if file.suffix in (".h5", ".parquet", ".png")
    ]
    assert server.post("/v1/models/first/transform", json={"records": [RECORD]}).status_code == 200


def test_lda_fitted_on_every_row_does_not_make_shuffled_labels_predictable(server):
    x = np.random.default_rng(0).normal(size=(80, 70)).round(3)
    root = server.dataset(
        [{f"g{n}": value for n, value in enumerate(row)} | {"y": place % 2} for place, row in enumerate(x)]
    )
    job = server.run("reduce", dataset=root, label="y", method="lda")
    with reduced_file(server, job) as file:
        assert abs(np.corrcoef(file["reduced"][:, 0], np.arange(80) % 2)[0, 1]) > 0.9
    assert server.run("train", dataset=job["result"]["dataset"], model="wide")["result"]["metrics"]["roc_auc"] < 0.68


def test_images_of_two_sizes_over_channels(server):
    pictures = [tile_pixels("tumour", 1), tile_pixels("normal", 2, size=40)]
    dataset = server.dataset(zipped({f"{n}/a.png": encoded(each) for n, each in enumerate(pictures)}), "a.zip")
    job = server.run("reduce", dataset=dataset, model="channels")
    expected = shares(np.concatenate([each.reshape(-1, 3) for each in pictures]), 2)
    assert job["result"]["explained_variance_ratio"] == pytest.approx(expected, rel=1e-6)
    assert "before_after.png" in job["artifacts"]
    assert server.get(f"/v1/datasets/{job['result']['dataset']}").json()["bands"] == 2
    url, content = "/v1/models/channels/transform", encoded(pictures[1])
    with reduced_file(server, job) as file:
        np.testing.assert_allclose(
            server.post(url, content=content).json()["results"][0]["values"], file["reduced/1"], atol=1e-5
        )
        alone = server.post(url, content=content, headers={"Accept": "application/x-npy"}).content
        np.testing.assert_array_equal(np.load(io.BytesIO(alone)), file["reduced/1"])


def test_whole_images_become_a_table_and_a_model_of_it_takes_an_image(server, images):
    job = server.run("reduce", dataset=images, over="images", components=4, size=16, model="whole")
    derived = server.get(f"/v1/datasets/{job['result']['dataset']}").json()
    assert [column["name"] for column in derived["columns"]] == ["file", "patient", "label", "PC1", "PC2", "PC3", "PC4"]
    [answer] = server.post("/v1/models/whole/transform", content=next(iter(tiles().values()))).json()["results"]
    with reduced_file(server, job) as file:
        np.testing.assert_allclose(answer["values"], file["reduced"][0], atol=1e-6)
    result = server.run("train", dataset=derived["id"], model="flattened", **PATIENT)["result"]
    assert result["metrics"]["roc_auc"] > 0.75
    first = from_csv(server.artifact(server.run("predict", dataset=images, model="flattened"), "predictions.csv"))[0]
    online = server.answer("flattened", tiles()[first["file"]])
    assert online["probabilities"]["tumour"] == pytest.approx(float(first["p_tumour"]))


def test_cubes_go_through_channels_to_a_network_that_takes_a_raw_cube(server):
    files = {}
    for patient, label in enumerate(["normal", "tumour"] * 8):
        header, data = envi(cube(label, patient), ["bsq", "bil", "bip"][patient % 3], "<>"[patient % 4 // 2])
        files |= {f"{label}/case{patient}.hdr": header, f"{label}/case{patient}{['.raw', ''][patient % 2]}": data}
    dataset = server.upload(zipped(files), "cubes.zip", **PATIENT).json()
    assert (dataset["rows"], dataset["bands"], dataset["findings"]) == (16, 12, [])
    request = {"dataset": dataset["id"], "model": "cubes"}
    assert "reduce" in problem(server.post("/v1/jobs/train", json=request), 422)
    assert "is 3" in problem(server.post("/v1/jobs/train", json=request | {"reduce": {"components": 4}}), 422)
    result = server.run("train", **request, reduce={"components": 2}, folds=2)["result"]
    assert result["metrics"]["accuracy"] > 0.85

    new = cube("tumour", 99)
    answer, (header, data) = server.answer("cubes", npy(new)), envi(new)
    assert answer["label"] == "tumour"
    pair = server.post("/v1/models/cubes/explain", files=[("file", ("a.raw", data)), ("file", ("a.hdr", header))])
    assert pair.json()["predictions"][0]["probabilities"] == answer["probabilities"]
    job = server.run("predict", dataset=server.dataset(npy(new), "new.npy"), model="cubes")
    assert float(from_csv(server.artifact(job, "predictions.csv"))[0]["p_tumour"]) == pytest.approx(
        answer["probabilities"]["tumour"], abs=1e-4
    )
    assert "takes 12" in problem(server.post("/v1/models/cubes/predict", content=tile("tumour", 1)), 422)


def test_bad_cubes_are_refused_by_name(server):
    header, data = envi(cube("normal", 0))
    causes = {
        "a.npy has 12 bands, and b.npy has 11": {
            "a.npy": npy(cube("normal", 0)),
            "b.npy": npy(cube("normal", 1)[..., 1:]),
        },
        "a.raw: The header describes 64 lines": {"a.hdr": header, "a.raw": data[:-2]},
        "a.hdr is an ENVI header": {"a.hdr": header},
        "a_mask.png, taken as a picture's mask: It is 8 by 8": {
            "a.npy": npy(cube("normal", 0)),
            "a_mask.png": tile("normal", 0, 8),
        },
    }
    for cause, files in causes.items():
        assert cause in problem(server.post("/v1/datasets", files=[("file", each) for each in files.items()]), 422)


def test_gaps_are_left_out_and_one_marked_class_is_set_against_the_rest(server):
    values, mask = cube("normal", 0).astype(np.float32), np.tri(64, dtype=np.uint8)
    values[:, :, 5] += 100 * mask
    values[3, 4, 2] = np.nan
    dataset = server.upload(zipped({"a.npy": npy(values), "a_mask.png": encoded(255 * mask)}), "a.zip").json()
    assert dataset["pixel_classes"] == ["(unmarked)", "255"]
    with reduced_file(server, server.run("reduce", dataset=dataset["id"], method="lda")) as file:
        assert np.corrcoef(file["reduced"][:].ravel(), mask.ravel())[0, 1] > 0.95


def test_the_real_cubes(server, real_data):
    def uploaded(pattern):
        files = [("file", (file.name, file.read_bytes())) for file in (real_data / "cubes").glob(pattern)]
        return server.post("/v1/datasets", files=files).raise_for_status().json()["id"]

    x, y = (
        next(v for k, v in scipy.io.loadmat(real_data / "cubes" / f"SalinasA_{n}.mat").items() if k[0] != "_")
        for n in ("corrected", "gt")
    )
    expected = LinearDiscriminantAnalysis().fit(x[y > 0], y[y > 0]).explained_variance_ratio_[:3]
    assert server.run("reduce", dataset=uploaded("Salinas*"), method="lda")["result"][
        "explained_variance_ratio"
    ] == pytest.approx(expected, rel=1e-6)
    corn = np.fromfile(real_data / "cubes" / "corn-kernel-hyperspectral.raw", "<u2").reshape(31, 580, 43).swapaxes(1, 2)
    aviris = np.fromfile(real_data / "cubes" / "ang20160910t185702_2rdn_img", "<f4").reshape(425, -1).T
    for pattern, pixels in (("corn*", corn.reshape(-1, 580)), ("ang*", aviris)):
        assert server.run("reduce", dataset=uploaded(pattern))["result"]["explained_variance_ratio"] == pytest.approx(
            shares(pixels, 3), rel=1e-6
        )


def test_a_model_of_reduced_images_answers_a_raw_png(server, images):
    derived = server.run("reduce", dataset=images, components=2)["result"]["dataset"]
    assert "Reduce its root" in problem(server.post("/v1/jobs/reduce", json={"dataset": derived}), 422)
    server.run("train", dataset=derived, model="two-channels", folds=2, **PATIENT)
    assert server.get("/v1/models/two-channels").json()["preprocessing"]["channels"] == 2
    assert server.answer("two-channels", tile("tumour", 999))["label"] == "tumour"


@pytest.mark.parametrize("method", ["pca", "lda"])
def test_the_colon_table_has_more_columns_than_rows(server, real_data, method):
    dataset = server.dataset((real_data / "tables" / "colon.arff").read_bytes(), "colon.arff")
    request = {"dataset": dataset, "label": "class", "method": method}
    maximum = 62 if method == "pca" else 1
    assert f"maximum is {maximum}" in problem(server.post("/v1/jobs/reduce", json=request | {"components": 63}), 422)
    with reduced_file(server, server.run("reduce", **request, components=maximum)) as file:
        assert file["reduced"].shape == (62, maximum)
        assert file["explained_variance_ratio"][:].sum() == pytest.approx(1)
