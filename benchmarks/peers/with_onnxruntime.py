"""`MODEL.onnx TABLE.csv OUTPUT.npy` scores a table from the ONNX file alone, with the steps in docs/onnx.md."""

import json
import sys
import unicodedata
from itertools import pairwise

import numpy as np
import onnxruntime
import pandas as pd

MISSING_VALUES = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL", "?"]
BOOLEAN_VALUES = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}
BATCH_ROWS = 1000


def normalize_category(text):
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def convert_column(cells, feature_type):
    cells = cells.str.strip()
    cells = cells.mask(cells.isin(MISSING_VALUES), "")
    if feature_type == "number":
        return cells.replace("", "nan").map(float).to_numpy(np.float32)
    if feature_type == "boolean":
        return cells.str.lower().map(BOOLEAN_VALUES).to_numpy(np.float32)
    return (cells.map(normalize_category) if feature_type == "category" else cells).to_numpy(object)


def score_table(model_path, table_path, output_path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model_path, options)
    frame = pd.read_csv(table_path, dtype=str, keep_default_na=False)
    features = json.loads(session.get_modelmeta().custom_metadata_map["features"])
    inputs = {feature["input"]: convert_column(frame[feature["name"]], feature["type"]) for feature in features}
    boundaries = [0, 0, 1, *range(BATCH_ROWS, len(frame), BATCH_ROWS), len(frame)]  # Starts with 0 rows, then 1.
    outputs = [
        session.run(None, {name: column[start:stop] for name, column in inputs.items()})[0]
        for start, stop in pairwise(boundaries)
    ]
    np.save(output_path, np.concatenate(outputs))
    print(onnxruntime.__version__)


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    score_table(*sys.argv[1:])
