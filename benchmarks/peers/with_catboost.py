"""CatBoost with its defaults, as a user's script. The first argument names a function."""

import sys

import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor


def read_table(path):
    return pd.read_csv(path, na_values=["", " "], keep_default_na=False)


def fill_categories(frame):
    return frame.fillna(dict.fromkeys(frame.select_dtypes(exclude="number"), "missing"))


def train_model(table_path, target, task, model_path, *ignored_names):
    frame = read_table(table_path).drop(columns=list(ignored_names))
    targets = frame.pop(target)
    category_names = list(frame.select_dtypes(exclude="number"))
    model_type = CatBoostRegressor if task == "regression" else CatBoostClassifier
    model = model_type(cat_features=category_names, verbose=False, allow_writing_files=False)
    model.fit(fill_categories(frame), targets).save_model(model_path)


def score_table(table_path, task, model_path, output_path):
    model = (CatBoostRegressor if task == "regression" else CatBoostClassifier)().load_model(model_path)
    frame = read_table(table_path)
    features = fill_categories(frame[model.feature_names_])
    if task == "regression":
        frame["predicted_value"] = model.predict(features)
    else:
        probabilities = model.predict_proba(features)
        frame["predicted_label"] = model.classes_[probabilities.argmax(axis=1)]
        frame[[f"probability_{name}" for name in model.classes_]] = probabilities
    frame.to_csv(output_path, index=False)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
