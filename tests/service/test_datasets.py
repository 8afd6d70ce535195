import io
import tarfile

import polars as pl
import pytest
from PIL import Image

from tests.programs import until
from tests.samples import clinic, encoded, from_csv, tile, tiles, to_csv, zipped
from tests.service.conftest import QUICK
from tests.service.server import problem


def test_a_table_is_described_and_comes_back_whole(server, table):
    dataset = server.get(f"/v1/datasets/{table}").json()
    assert (dataset["kind"], dataset["state"], dataset["rows"]) == ("table", "ready", 200)
    assert dataset["columns"][3] == {"name": "BMI", "type": "number", "missing": 20, "values": None}
    assert [column["type"] for column in dataset["columns"]] == ["id", *["number"] * 4, "category", "category"]
    assert from_csv(server.get(f"/v1/datasets/{table}/data").text) == from_csv(to_csv(clinic()).decode())
    parquet = server.get(f"/v1/datasets/{table}/data", params={"format": "parquet"}).content
    assert pl.read_parquet(parquet).to_dicts() == clinic()


@pytest.mark.parametrize(
    ("name", "rows", "columns", "missing"),
    [
        ("framingham.csv", 4240, 16, 645),
        ("wdbc_data.csv", 569, 32, 0),
        ("kidney_disease.csv", 400, 26, 1012),
        ("cardio_train.csv", 70000, 13, 0),
        ("processed.cleveland.data", 303, 14, 6),
        ("chronic_kidney_disease.arff", 400, 25, 1012),
        ("hypothyroid.arff", 3772, 30, 6064),
        ("dermatology.arff", 366, 35, 8),
        ("cancer_patient_data_sets.xlsx", 1000, 25, 0),
        ("lung-cancer.data", 32, 57, 5),
    ],
)
def test_real_tables(server, real_data, name, rows, columns, missing):
    dataset = server.upload((real_data / "tables" / name).read_bytes(), name).json()
    assert (dataset["rows"], len(dataset["columns"])) == (rows, columns)
    assert sum(column["missing"] for column in dataset["columns"]) == missing


def test_users_text_stays_text(server):
    odd = ["=cmd()", "*", "^.*$", "<script>x</script>", "row", "error"]
    records = [
        dict(zip(odd, ["@a" + row["id"], row["Glucose"], -row["Age"], row["Pain"], row["id"], row["id"]], strict=True))
        | {"y": {"Yes": "=1+1", "No": "<b>no</b>"}[row["Outcome"]]}
        for row in clinic(60)
    ]
    dataset = server.dataset(records)
    first = from_csv(server.get(f"/v1/datasets/{dataset}/data").text)[0]
    assert (first["'=cmd()"], first["^.*$"]) == ("'@aR0x0000", str(records[0]["^.*$"]))
    job = server.run("train", dataset=dataset, label="y", model="odd")
    assert {row["truth"] for row in from_csv(server.artifact(job, "predictions.csv"))} == {"'=1+1", "<b>no</b>"}
    report = server.artifact(job, "report.html")
    assert "<b>no" not in report and "&lt;b&gt;no" in report
    assert server.answer("odd", records[0])["label"] == records[0]["y"]


def test_form_fields_settle_a_table(server):
    content = "dose;zip\n1,250;1001\n2,500;1002\né;1001\n".encode("cp1252")
    dataset = server.upload(content, encoding="cp1252", decimal=",", types='{"ZIP": "category"}').json()
    assert dataset["columns"][1]["type"] == "category"
    assert "1.250,1001" in server.get(f"/v1/datasets/{dataset['id']}/data").text


def test_images_with_litter_a_wrapping_folder_and_a_broken_file(server):
    files = {f"export/{name}": content for name, content in tiles(4, 2).items()}
    litter = ["__MACOSX/export/._a.png", "export/.DS_Store", "export/normal/Thumbs.db"]
    files |= dict.fromkeys(litter, b"x") | {"export/tumour/case001_9.png": b"broken"}
    files["export/normal/case000_0.json"] = b'{"scanner": "x"}'
    files["../../export/normal/case000_7.png"] = tile("normal", 7)
    dataset = server.upload(zipped(files), "set.zip", group_pattern=r"case\d+").json()
    assert (dataset["kind"], dataset["rows"], dataset["groups"]) == ("images", 9, 4)
    assert dataset["classes"] == {"normal": 5, "tumour": 4}
    assert [finding["kind"] for finding in dataset["findings"]] == ["unreadable-image", "not-polygons"]
    assert not list(server.folder.parent.rglob("case000_7.png"))


def test_loose_images_and_a_tar_with_a_sheet(server):
    file, sheet = io.BytesIO(), b"file,label,patient\na.png,x,1\nb.png,y,2\nc.png,y,2\n"
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, content in {"a.png": tile("normal", 1), "labels.csv": sheet}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    files = [("set.tar.gz", file.getvalue()), ("b.png", tile("normal", 2)), ("c.png", tile("normal", 3))]
    dataset = server.post("/v1/datasets", files=[("file", each) for each in files]).json()
    assert (dataset["classes"], dataset["groups"]) == ({"x": 1, "y": 2}, 2)


@pytest.mark.parametrize(
    ("name", "content", "fields", "cause"),
    [
        ("a.csv", b"a,b\n1,2\n3\n", {}, "a.csv, line 3"),
        ("a.csv", b"", {}, "empty"),
        ("a.csv", b"a,b\n1,2\n", {"colour": "red"}, "`colour` is not a known field"),
        ("a.csv", b"a,b\n1,2\n", {"types": "{"}, "`types` is not valid JSON"),
        ("a.csv", b"a,b\n1,2\n", {"encoding": "rot13"}, "not a known text encoding"),
        ("a.png", b"not a picture", {}, "No image could be read"),
        ("a.zip", zipped({"a.png": tile("normal", 0)})[:200], {}, "damaged or cut short"),
        ("a.zip", zipped({"notes.txt": b"x"}), {}, "holds no image"),
        ("a.png", tile("normal", 0), {"group_pattern": "("}, "not a regular expression"),
        ("a.png", tile("normal", 0), {"group_pattern": r"\d"}, "finds no patient"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_refused_and_leaves_nothing(server, name, content, fields, cause):
    def state():
        return server.get("/v1/datasets").json(), {*server.data.glob("store/[ju]*/*")}

    before = state()
    assert cause in problem(server.upload(content, name, **fields), 422)
    until(lambda: state() == before, 5)


def test_malformed_forms_are_refused(server):
    assert "multipart" in problem(server.post("/v1/datasets", content=b"a,b\n1,2\n"), 415)
    assert "part named `file`" in problem(server.post("/v1/datasets", files={"upload": b"x"}), 422)
    cut = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\na,b\n1,2\n'
    headers = {"content-type": "multipart/form-data; boundary=b"}
    assert "cut short" in problem(server.post("/v1/datasets", content=cut, headers=headers), 400)
    assert "ZIP" in problem(server.post("/v1/datasets", files=[("file", ("a.png", b"x"))] * 1001), 413)


def test_a_slow_read_answers_202(server):
    response = server.post("/v1/datasets?wait=0", files={"file": ("a.csv", to_csv(clinic(5000)))})
    assert (response.status_code, response.json()["state"]) == (202, "reading")
    assert server.get(response.headers["location"], params={"wait": 60}).json()["rows"] == 5000


def test_lists_are_paged(server):
    made = [server.dataset(b"a,b\n1,2\n") for _ in range(3)]
    first = server.get("/v1/datasets", params={"limit": 2}).json()
    second = server.get("/v1/datasets", params={"limit": 1, "cursor": first["next"]}).json()
    assert [item["id"] for item in first["items"] + second["items"]] == made[::-1]
    assert server.get("/v1/datasets", params={"limit": 1000}).json()["next"] is None


def test_deleting_removes_every_row_and_keeps_the_model(server):
    records = clinic(seed=77)
    dataset = server.dataset(records)
    job = server.run("train", dataset=dataset, model="orphan", **QUICK)
    assert server.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert "no dataset" in problem(server.get(f"/v1/datasets/{dataset}"), 404)
    assert server.job(job["id"])["artifacts"] == ["report.html"]
    assert not any(b"R77x00" in file.read_bytes() for file in server.data.glob("store/**/*") if file.is_file())
    assert server.answer("orphan", records[0])["label"] in ("Yes", "No")


def test_copies_under_two_patients_are_found_and_share_a_fold_but_blank_tiles_do_not(server):
    files, blank = tiles(), encoded(Image.new("RGB", (64, 64), "white"))
    files["tumour/case003_7.jpg"] = encoded(Image.open(io.BytesIO(files["normal/case000_0.png"])), "JPEG", quality=97)
    files |= {"normal/case002_8.png": blank, "normal/case004_8.png": blank}
    dataset = server.upload(zipped(files), "set.zip", group_pattern=r"case\d+").json()
    [finding] = dataset["findings"]
    assert "'tumour/case003_7.jpg' are copies of one picture, under different labels and patients" in finding["message"]
    job = server.run("train", dataset=dataset["id"], model="copies", classifier={"method": "mil"})
    folds = {row["patient"]: row["fold"] for row in from_csv(server.artifact(job, "predictions.csv"))}
    assert (folds["case000"], job["result"]["validation"]["groups"]) == (folds["case003"], 9)
