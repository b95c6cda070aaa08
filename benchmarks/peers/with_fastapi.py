"""Tuned FastAPI: async routes, pydantic in, orjson out, and no access log."""

from operator import attrgetter

import network
import orjson
from fastapi import FastAPI, Response
from pydantic import create_model

app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False})
Row = create_model("Row", **dict.fromkeys(network.FEATURES, (float, ...)))
get_values = attrgetter(*network.FEATURES)


@app.post("/predict")
async def predict(row: Row):
    return Response(orjson.dumps(network.predict_objects([get_values(row)])[0]), media_type="application/json")


@app.post("/batch")
async def predict_batch(rows: list[Row]):
    predictions = network.predict_batch(list(map(get_values, rows)))
    return Response(orjson.dumps({"version": 1, "predictions": predictions}), media_type="application/json")
