"""Plain FastAPI on uvicorn, with uvloop and httptools."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from benchmarks.peers.settings import HOST, Assignment

ASSIGNMENT = Assignment.read()
SETTINGS = ASSIGNMENT.settings


def create_app() -> FastAPI:
    app = FastAPI()
    model = ASSIGNMENT.load()
    pool = ThreadPoolExecutor(SETTINGS.threads) if SETTINGS.threads else None

    @app.post("/predict")
    async def predict(request: Request) -> JSONResponse:
        inputs = (await request.json())["inputs"] if ASSIGNMENT.model == "svm" else [await request.body()]
        if pool is None:
            return JSONResponse(model.predict(inputs))
        return JSONResponse(await asyncio.wrap_future(pool.submit(model.predict, inputs)))

    return app


if __name__ == "__main__":
    uvicorn.run(
        "benchmarks.peers.fastapi_server:create_app",
        factory=True,
        host=HOST,
        port=ASSIGNMENT.port,
        workers=SETTINGS.workers,
        loop="uvloop",
        http="httptools",
        access_log=False,
    )
