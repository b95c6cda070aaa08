"""Tuned FastAPI with the CatBoost or LightGBM model at MODEL. A row goes to it without pandas, on one thread."""

import os
import pickle
from operator import attrgetter
from pathlib import Path

import numpy as np
import orjson
from fastapi import FastAPI, Response
from pydantic import create_model

MODEL_PATH = Path(os.environ["MODEL"])


def load_catboost():
    from catboost import CatBoostClassifier

    model = CatBoostClassifier().load_model(MODEL_PATH)
    category_names = [model.feature_names_[index] for index in model.get_cat_feature_indices()]

    def predict_row(values):
        return model.predict_proba(list(values), thread_count=1).tolist()

    return model.feature_names_, category_names, model.classes_.tolist(), predict_row


def load_lightgbm():
    booster, classes, feature_names, categories = pickle.loads(MODEL_PATH.read_bytes())
    codes = [{value: code for code, value in enumerate(categories.get(name, []))} for name in feature_names]

    def predict_row(values):
        row = [table.get(value) if table else value for table, value in zip(codes, values, strict=True)]
        probability = booster.predict(np.array([row], float), num_threads=1).item()
        return 1 - probability, probability

    return feature_names, categories, classes.tolist(), predict_row


FEATURES, CATEGORIES, CLASSES, predict_row = load_catboost() if MODEL_PATH.stem == "catboost" else load_lightgbm()
Row = create_model("Row", **{name: (str if name in CATEGORIES else float | None, ...) for name in FEATURES})
get_values = attrgetter(*FEATURES)
app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False})


@app.post("/predict")
async def predict(row: Row):
    probabilities = dict(zip(CLASSES, predict_row(get_values(row)), strict=True))
    result = {"label": max(probabilities, key=probabilities.get), "probabilities": probabilities}
    return Response(orjson.dumps(result), media_type="application/json")
