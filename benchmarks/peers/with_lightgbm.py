"""LightGBM with its defaults, as a user's script for two classes. The first argument names a function."""

import sys

import lightgbm
import pandas as pd


def read_table(path):
    return pd.read_csv(path, na_values=["", " "], keep_default_na=False)


def convert_categories(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category"))


def train_model(table_path, target, task, model_path, *ignored_names):
    frame = read_table(table_path).drop(columns=list(ignored_names))
    codes, classes = pd.factorize(frame.pop(target), sort=True)
    features = convert_categories(frame)
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(features, codes))
    categories = {name: list(features[name].cat.categories) for name in features.select_dtypes("category")}
    pd.to_pickle((booster, classes.to_numpy(), list(frame), categories), model_path)


def score_table(table_path, task, model_path, output_path):
    booster, classes, feature_names, _ = pd.read_pickle(model_path)
    frame = read_table(table_path)
    probabilities = booster.predict(convert_categories(frame[feature_names]))
    frame["predicted_label"] = classes[(probabilities > 0.5).astype(int)]
    frame[f"probability_{classes[0]}"], frame[f"probability_{classes[1]}"] = 1 - probabilities, probabilities
    frame.to_csv(output_path, index=False)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
