"""The network that every serving peer runs: ours, from the same .npz, in plain NumPy."""

import os

import numpy as np
import orjson

with np.load(os.environ["NPZ"]) as file:
    DATA = orjson.loads(file["record"].tobytes())["data"]
    # The scaler is folded into the first layer.
    W1 = (file["network.w1"] / file["scaler.scale"]).T.copy()
    B1 = file["network.b1"] - file["scaler.mean"] @ W1
    W2, B2 = file["network.w2"].T.copy(), file["network.b2"]
    axes, centres = file["network.envelope.axes"], file["network.envelope.centres"]
    AXES = (axes / file["scaler.scale"]).reshape(-1, axes.shape[2]).T.copy()
    OFFSETS = file["scaler.mean"] @ AXES + (axes @ centres[:, :, None]).ravel()
    GROUP_SUM_MATRIX = np.eye(len(axes)).repeat(axes.shape[1], axis=0)
    kmeans = next(name for name in file["estimators"] if name.startswith("kmeans"))
    centroids = file[f"{kmeans}.centroids"] / file[f"{kmeans}.scale"]
    CLUSTER_WEIGHTS, CLUSTER_BIASES = (-2 * centroids / file[f"{kmeans}.scale"]).T.copy(), (centroids**2).sum(axis=1)
FEATURES, CLASSES = DATA["features"], DATA["classes"]
LABELS = np.array(CLASSES, dtype=object)


def predict(rows):
    output = np.exp((1 / (1 + np.exp(-(rows @ W1 + B1)))) @ W2 + B2)
    output /= output.sum(axis=1, keepdims=True)
    return LABELS[output.argmax(axis=1)].tolist(), output


def predict_batch(rows):
    """As `predict_objects`, with `unusual`."""
    rows = np.array(rows)
    labels, probabilities = predict(rows)
    return [
        {"label": label, "probabilities": dict(zip(CLASSES, row, strict=True)), "unusual": is_unusual}
        for label, row, is_unusual in zip(labels, probabilities.tolist(), detect_unusual(rows).tolist(), strict=True)
    ]


def predict_objects(rows):
    labels, probabilities = predict(np.array(rows))
    return [
        {"label": label, "probabilities": dict(zip(CLASSES, row, strict=True))}
        for label, row in zip(labels, probabilities.tolist(), strict=True)
    ]


def detect_unusual(rows):
    projections = rows @ AXES - OFFSETS
    return ((projections * projections) @ GROUP_SUM_MATRIX).min(axis=1) > 1


def assign_clusters(rows):
    return (rows @ CLUSTER_WEIGHTS + CLUSTER_BIASES).argmin(axis=1)
