"""A table with every column type and missing cells, whose targets follow a known rule."""

import numpy as np
import pandas as pd

PLANS = {"Basic": 0.0, "Plus": 1.5, "Pro max": -1.5}
MIXED_TYPES = {
    "age": "number",
    "spend": "number",
    "plan": "category",
    "zip": "category",
    "member": "boolean",
    "joined": "datetime",
}
CUSTOMER = {"age": 31, "spend": 120.5, "plan": "Plus", "zip": "02100", "member": True, "joined": "2024-03-09"}


def create_customers(row_count=600, seed=0):
    """`score` is the noiseless signal behind `churn` and `revenue`. `age` and `plan` have missing cells."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, row_count).astype(float),
            "spend": rng.gamma(2, 400, row_count).round(2),
            "plan": rng.choice(list(PLANS), row_count),
            "zip": rng.choice(["02100", "10001", "94110"], row_count),
            "member": rng.random(row_count) < 0.4,
            "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, row_count), unit="D"),
        }
    )
    has_no_age = rng.random(row_count) < 0.15
    score = np.where(has_no_age, 2, (45 - frame.age) / 15) + frame.plan.map(PLANS) - 1.5 * frame.member
    score += 2 * (frame.joined.dt.day_of_week >= 5)
    frame.loc[has_no_age, "age"] = np.nan
    frame.loc[rng.random(row_count) < 0.03, "plan"] = None
    churn = np.where(score + rng.normal(0, 0.5, row_count) > 0, "Yes", "No")
    return frame.assign(score=score, churn=churn, revenue=(100 + 10 * score + rng.normal(0, 2, row_count)).round(2))


def select_columns(frame, *targets):
    return frame[[*MIXED_TYPES, *targets]]


CUSTOMERS = create_customers()
CHURN_TABLE = select_columns(CUSTOMERS, "churn")
REVENUE_TABLE = select_columns(CUSTOMERS, "revenue")


def create_noise(row_count=150, seed=0):
    """Random features, and labels that are independent of them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 8)).round(3), columns=list("abcdefgh"))
    return frame.assign(label=rng.choice(["x", "y"], row_count))


def create_rare_events(row_count=3000, seed=0):
    """About 3% of the labels are `fraud`, and few rows have a probability of it above one half."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 5)).round(3), columns=list("abcde"))
    is_fraud = rng.logistic(size=row_count) < 1.2 * frame.a + frame.b.abs() - 5.2
    return frame.assign(label=np.where(is_fraud, "fraud", "legitimate"))
