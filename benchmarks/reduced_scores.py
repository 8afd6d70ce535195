"""What a reduction ahead of the classifier does to its score."""

from benchmarks import microtome
from benchmarks.paths import BREAKHIS, DATA, PNGS
from benchmarks.report import Findings, table

WORK = [
    (BREAKHIS, {"classifier": {"method": "resnet50"}}, 2),
    (DATA / "tables" / "wdbc_data.csv", {"label": "diagnosis"}, 5),
    (DATA / "tables" / "diabetes.csv", {"label": "Outcome"}, 4),
]


def run() -> Findings:
    rows = []
    with microtome.start() as service:
        for file, request, count in WORK:
            dataset, cells = service.upload(file.name, file.read_bytes()), []
            for reduce in (None, {"components": count}, {"method": "lda"}):
                metrics = service.train(dataset=dataset, model=file.stem, reduce=reduce, promote=True, **request)[
                    "result"
                ]["metrics"]
                cells.append(f"{metrics['accuracy']:.3f}, {metrics['roc_auc']:.3f}")
                if file == BREAKHIS:
                    service.call("POST", f"/v1/models/{file.stem}/predict", content=next(PNGS.iterdir()).read_bytes())
            rows.append([file.name, cells[0], f"{cells[1]} ({count} components)", cells[2]])
    header = ["Data", "No reduction", "PCA", "LDA (1 component)"]
    return Findings([f"## Accuracy and ROC-AUC with a reduction, seed 0\n\n{table(header, rows)}"], [])
