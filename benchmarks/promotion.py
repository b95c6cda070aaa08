"""Both kinds of error of the promotion rule, on a directory of tables as `suite.py` describes."""

from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.data import decode_rows, decode_targets, fit_model
from benchmarks.suite import load_tables
from iris_service.training.evaluation.metrics import average_losses, compute_row_losses
from iris_service.training.promotion.decision import decide_promotion

_TABLE_NAMES = "telco_churn", "mammography", "credit_g", "titanic", "vehicle", "phoneme", "mpg", "abalone"
_MIN_HARM = 0.1
_SEEDS = range(200, 204)
_HONEST_PAIRS = {
    "Another seed": [("live", "reseeded"), ("reseeded", "live")],
    "10% more rows": [("live", "larger"), ("reseeded", "larger")],
    "A fresh sample": [("live", "fresh"), ("fresh", "live"), ("reseeded", "fresh"), ("fresh", "reseeded")],
}


def create_harmful_tables(frame, entry, importance, rng):
    target = frame[entry.target]
    shuffled = rng.permutation(target)
    if entry.task == "regression":
        swapped = 2 * target.astype(float).mean() - target.astype(float)
    else:
        first, second = target.value_counts().index[:2]
        swapped = target.replace({first: second, second: first})
    numbers = {name: pd.to_numeric(frame[name], errors="coerce") for name in importance}
    number_name = next(name for name, values in numbers.items() if values.nunique() > 12)
    top_name = next(iter(importance))
    return {
        "Swapped labels": frame.assign(**{entry.target: swapped}),
        "Shuffled labels": frame.assign(**{entry.target: shuffled}),
        "40% of labels shuffled": frame.assign(**{entry.target: target.where(rng.random(len(frame)) > 0.4, shuffled)}),
        "A feature times 100": frame.assign(**{number_name: numbers[number_name] * 100}),
        "The top feature shuffled": frame.assign(**{top_name: rng.permutation(frame[top_name])}),
        "A fifth of the rows": frame[: len(frame) // 5],
        "A tenth of the rows, repeated": pd.concat([frame[: len(frame) // 10]] * 10),
    }


def fit_round(entry, frame, seed):
    """Return versions by name, and the fresh rows. The live version has 48% of the table, and those another 48%."""
    rng = np.random.default_rng(seed)
    frame = frame.sample(frac=1, random_state=seed)
    row_count = int(len(frame) / 2.1)
    settings = {"target": entry.target, "task": entry.task}
    live = fit_model(frame[:row_count], "table", seed=seed, **settings)
    # As a retrain does, the others keep the live version's features.
    settings |= {"features": live.schema.feature_names, "types": live.schema.feature_types}
    tables = {"reseeded": frame[:row_count], "larger": frame[: int(1.1 * row_count)], "fresh": frame[-row_count:]}
    tables |= create_harmful_tables(frame[:row_count], entry, live.metadata.metrics.importance, rng)
    versions = {
        name: fit_model(table, "table", seed=1000 * seed + index, **settings)
        for index, (name, table) in enumerate(tables.items(), 1)
    }
    return {"live": live} | versions, tables["fresh"]


def compute_fresh_loss(version, frame):
    """Of the served network, on rows that neither it nor the promotion rule has seen."""
    schema = version.schema
    rows, targets = decode_rows(schema, frame), decode_targets(schema, frame)
    return average_losses(schema, compute_row_losses(version.network.predict_target(rows), targets))


def decide_round(versions, fresh_frame):
    """For each kind of retrain and each pair of versions: whether it went live, and whether it was truly harmful."""
    honest_names = {name for pairs in _HONEST_PAIRS.values() for pair in pairs for name in pair}
    losses = {name: compute_fresh_loss(version, fresh_frame) for name, version in versions.items()}
    outcomes = {
        kind: [(_is_promoted(versions[live], versions[candidate]), False) for live, candidate in pairs]
        for kind, pairs in _HONEST_PAIRS.items()
    }
    for name in [name for name in versions if name not in honest_names]:
        outcomes[name] = [
            (_is_promoted(versions[live], versions[name]), losses[name] > (1 + _MIN_HARM) * losses[live])
            for live in ("live", "reseeded")
        ]
    return outcomes


def _is_promoted(live, candidate):
    """A retrain inherits the live version's nullable features, which these independent fits do not."""
    pairs = zip(live.schema.features, candidate.schema.features, strict=True)
    features = tuple(
        feature.model_copy(update={"nullable": feature.nullable and other.nullable}) for feature, other in pairs
    )
    live = replace(live, schema=live.schema.replace_features(features))
    return decide_promotion("auto", candidate, live, 2).promoted


def _run_round(arguments):
    (entry, frame), seed = arguments
    return decide_round(*fit_round(entry, frame, seed))


def measure_promotion(suite_directory):
    outcomes = defaultdict(list)
    with ProcessPoolExecutor(2) as pool:
        for decisions in pool.map(_run_round, product(load_tables(suite_directory, _TABLE_NAMES), _SEEDS)):
            for kind, values in decisions.items():
                outcomes[kind] += values
    print("\n| Retrain | Pairs | Held | Over 10% worse | Held |\n|---|---|---|---|---|")
    for kind, values in outcomes.items():
        is_promoted, is_harmful = np.transpose(values)
        harm = "|" if kind in _HONEST_PAIRS else f"{is_harmful.sum()} | {(is_harmful & ~is_promoted).sum()}"
        print(f"| {kind} | {len(values)} | {(~is_promoted).sum()} | {harm} |")
