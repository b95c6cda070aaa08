"""The evaluation of a labelled file."""

from typing import BinaryIO

import numpy as np
import polars as pl

from iris_service.core.errors import ConflictError, InvalidInputError, quote_text
from iris_service.models.metadata import Evaluation
from iris_service.service.checks.skipped_rows import SkippedRowCounter
from iris_service.service.codecs.tables import decode_table
from iris_service.service.inference import InferenceSession
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.options import EvaluationOptions, ScoringOptions
from iris_service.service.scoring.pipeline import RowCountCallback, compute_table_block_rows
from iris_service.storage.registry import ModelRegistry
from iris_service.tables.dataset import decode_groups
from iris_service.tables.labels import TargetDecoder, locate_target
from iris_service.tables.names import match_name
from iris_service.tables.reader import read_table
from iris_service.tables.table import Table
from iris_service.training.degradation import LabelledRows, evaluate_rows
from iris_service.training.presets import get_preset


def evaluate_file(
    registry: ModelRegistry,
    model_name: str,
    options: EvaluationOptions,
    file: BinaryIO,
    on_rows: RowCountCallback,
    max_bytes: int | None = None,
    thread_count: int = 1,
) -> Evaluation:
    version, archive = registry.read_version(model_name, options.version, with_rows=True)
    if not version.network:
        raise ConflictError(f"{model_name} was trained without a target, so it cannot be evaluated: use drift.")
    table = read_table(file, options, version.schema.feature_names, max_bytes)
    labelled, row_count = _score_labelled_rows(LoadedModel(version, archive), table, options, on_rows, thread_count)
    return evaluate_rows(version, labelled, skipped_count=row_count - len(labelled.rows))


def _score_labelled_rows(
    model: LoadedModel, table: Table, options: EvaluationOptions, on_rows: RowCountCallback, thread_count: int
) -> tuple[LabelledRows, int]:
    """Return the valid rows that have a target, and the number of all rows."""
    schema, counter = model.version.schema, SkippedRowCounter()
    if not table.first_block.height:
        raise InvalidInputError("The table has no rows.")
    scoring_options = ScoringOptions(invalid=options.invalid, missing=options.missing)
    session = InferenceSession(model, scoring_options, [counter.add_outputs], thread_count)
    target_index = locate_target(table, schema, options.target)
    canonicalize = get_preset(model.name).canonicalize_class
    target_decoder = TargetDecoder(table, target_index, schema, canonicalize, options.invalid == "skip")
    decoded = decode_table(table, options, model.record_decoder, session.imputes, [target_index])
    group_indices = match_name(table.column_names, schema.group) if schema.group else []

    network = model.version.get_predictor()
    rows, targets, predictions, group_texts = [], [], [], []
    for block, outputs in session.predict_blocks(decoded.iterate_batches(compute_table_block_rows(session), on_rows)):
        is_valid = outputs.is_valid
        rows.append(outputs.rows)
        targets.append(target_decoder.decode(block, counter.row_count - block.height)[is_valid])
        predictions.append(np.atleast_2d(outputs.arrays[network.target_output_name]))
        group_texts += [block.to_series(index).filter(is_valid) for index in group_indices[:1]]
    counter.require_scored_rows()

    groups = decode_groups(pl.concat(group_texts), schema.missing_values) if group_texts else None
    labelled = LabelledRows(np.concatenate(rows), np.concatenate(targets), np.hstack(predictions), groups)
    if (is_unlabelled := np.isnan(labelled.targets)).all():
        name = quote_text(table.column_names[target_index])
        raise InvalidInputError(f"No row has a valid target in {name}: fill it in, or set target to another column.")
    return labelled.select_rows(~is_unlabelled), counter.row_count
