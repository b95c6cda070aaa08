"""docs/architecture.md's steps: a new estimator with a new output needs no change to the archive or the encoders."""

import io
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestCentroid

from iris_service.core.arrays import FloatArray
from iris_service.core.outputs import CLASSIFIER_OUTPUTS, OutputSpec, OutputType, bind_labels
from iris_service.models.array_group import Shape
from iris_service.models.artifact import deserialize_version, serialize_version
from iris_service.models.estimator import Classifier
from iris_service.models.estimator_types import ESTIMATOR_TYPES
from iris_service.models.numerics import softmax
from iris_service.service.inference import InferenceSession
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.options import PredictOptions
from iris_service.service.scoring.pipeline import score_body
from iris_service.service.scoring.request import InferenceRequest
from iris_service.service.settings import ServerSettings
from iris_service.training import fit
from iris_service.training.curves import downsample_curve
from iris_service.training.trainers.context import TrainedEstimator
from iris_service.training.trainers.plan import Stage, plan_stages
from tests.support.data import FEATURES, FLOWERS, fit_model

ROWS = FLOWERS[FEATURES].to_numpy()


@dataclass(frozen=True)
class CentroidClassifier(Classifier):
    means: Annotated[FloatArray, Shape("classes", "inputs")]

    unit_count = 1

    @property
    def labels(self):
        return self.schema.classes

    @cached_property
    def output_specs(self):
        return (
            *bind_labels(CLASSIFIER_OUTPUTS, self.labels),
            OutputSpec("confidence", OutputType.NUMBER, "confidence"),
        )

    def _compute_probabilities(self, block):
        return softmax(-((self.encode_inputs(block.x) - self.means[:, :, None]) ** 2).sum(axis=1))

    def _predict_block(self, block, output_names):
        arrays = super()._predict_block(block, output_names)
        return arrays | {"confidence": arrays["probabilities"].max(axis=0)}


def train_centroids(context, on_progress):
    means = np.array(
        [context.x[:, context.labels == label].mean(axis=1) for label in range(len(context.schema.classes))]
    )
    curve = downsample_curve([0.0])
    return TrainedEstimator(
        CentroidClassifier(context.schema, context.scaler, context.class_detector, curve, means), {}
    )


@pytest.fixture
def score_request(monkeypatch):
    monkeypatch.setitem(ESTIMATOR_TYPES, "centroid", CentroidClassifier)
    stage = Stage("centroid", "centroids", 1, train_centroids)
    monkeypatch.setattr(fit, "plan_stages", lambda context: [*plan_stages(context), stage])
    archive = serialize_version(fit_model(FLOWERS, "sorted-by-name"))
    options = PredictOptions.model_construct(estimator="centroid")
    session = InferenceSession(LoadedModel(deserialize_version(archive), archive), options, observers=[])

    def score_request(response_format, document):
        request = InferenceRequest("sorted-by-name", options, response_format)
        return b"".join(score_body(session, request, json.dumps(document).encode(), ServerSettings()).chunks)

    return score_request


def test_new_estimator_and_output_reach_every_response_format(score_request):
    results = json.loads(score_request("json", ROWS.tolist()))["predictions"]
    expected_labels = NearestCentroid().fit(ROWS, FLOWERS.species).predict(ROWS).tolist()
    assert [result["label"] for result in results] == expected_labels
    confidences = [max(result["probabilities"].values()) for result in results]
    assert [result["confidence"] for result in results] == confidences

    frame = pd.read_csv(io.BytesIO(score_request("csv", ROWS.tolist())))
    assert frame.confidence.tolist() == pytest.approx(confidences)

    tensor = {"name": "x", "shape": ROWS.shape, "datatype": "FP64", "data": ROWS.tolist()}
    response = json.loads(score_request("tensors", {"inputs": [tensor], "outputs": [{"name": "confidence"}]}))
    assert response["outputs"][0]["data"] == confidences
