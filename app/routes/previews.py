"""A few rows or one picture, for a person to look at."""

import asyncio
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from app.catalog import datasets, jobs
from app.catalog.database import Record
from app.errors import Problem
from app.routes.common import Cursor, Limit, Page, Serving, Writer, new_router, note
from app.service import Service

if TYPE_CHECKING:
    from workers.datasets import StoredImages, StoredTable

router = new_router("Datasets")


class Review(BaseModel):
    dataset: str = Field(description="The one that `row` and `file` are of.")
    items: list[dict[str, Any]] = Field(description="Lines of the job's CSV. A table's have their `record` too.")


def _open(service: Service, row: Record, root: Record) -> "StoredTable | StoredImages":
    from workers.datasets import open_dataset

    return open_dataset(service.store.attempt(row.id, row.attempt), service.store.attempt(root.id, root.attempt))


async def _rows_of(service: Service, id: str) -> tuple[Record, Record]:
    """The dataset and its root."""
    return await service.read(lambda db: (datasets.ready(db, id), datasets.root_of(db, id)[0]))


@router.get("/v1/datasets/{id}/rows")
async def list_rows(
    id: str, request: Request, service: Serving, _: Writer, cursor: Cursor = None, limit: Limit = 20
) -> Page[dict[str, Any]]:
    """A table's records, or an image set's files, in order."""
    row, root = await _rows_of(service, id)
    note(request, dataset=row.id)
    start, count = cursor or 0, row.description["rows"]
    rows = np.arange(start, min(start + limit, count))
    items = await asyncio.to_thread(lambda: _open(service, row, root).records(rows))
    return Page(items=items, next=str(start + limit) if start + limit < count else None)


@router.get("/v1/datasets/{id}/image", response_class=Response)
async def get_image(
    id: str,
    file: str,
    request: Request,
    service: Serving,
    _: Writer,
    side: Annotated[int | None, Query(ge=16, le=2048)] = None,
) -> Response:
    """One picture as it was understood: whole as a PNG, or as a JPEG that fits `side`."""
    row, root = await _rows_of(service, id)
    note(request, dataset=row.id)
    if row.description["kind"] != "images":
        raise Problem(422, "The dataset is a table.")

    def read() -> tuple[bytes, str]:
        from workers.previews import picture

        return picture(_open(service, row, root), file, side)  # type: ignore[arg-type]

    await request.receive()  # the empty body, so that the next message is the client's leaving
    [(content, media_type)] = await service.admission.in_threads([read], request.receive)
    return Response(content, media_type=media_type, headers={"cache-control": "no-store"})


@router.get("/v1/jobs/{id}/review", tags=["Jobs"])
async def review_job(id: str, request: Request, service: Serving, _: Writer, limit: Limit = 50) -> Review:
    """What cleaning removed and then flagged, or a model's surest mistakes."""
    job = await service.read(jobs.get, id)
    note(request, job=job.id, dataset=job.dataset)
    if (name := next((each for each in ("rows.csv", "predictions.csv") if each in job.artifacts), None)) is None:
        raise Problem(404, "The job has no rows to review.")
    given, root = await _rows_of(service, job.dataset)
    source = root if job.kind in ("train", "evaluate") else given  # those two are scored on the root

    def read() -> list[dict[str, Any]]:
        from workers.previews import worth_a_look

        items = worth_a_look(service.store.attempt(job.id, job.attempt).artifacts / name, limit)
        if source.description["kind"] == "table" and items and "row" in items[0]:
            rows = np.unique([each["row"] for each in items])
            records = dict(zip(rows.tolist(), _open(service, source, root).records(rows), strict=True))
            items = [each | {"record": records[each["row"]]} for each in items]
        return items

    return Review(dataset=source.id, items=await asyncio.to_thread(read))
