"""Converting between pandas and Polars. Polars' own functions need PyArrow for all but NumPy's types."""

from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
import polars as pl

from iris_service.client.rows import format_cell

_TEXT_DTYPE = pd.StringDtype(na_value=np.nan)  # pandas' default for text.


def convert_from_pandas(frame: Any) -> pl.DataFrame:
    """The index is left out, and each name becomes text."""
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        raise ValueError("The data frame has two columns of the same name.")
    if len(frame) and not names:
        raise ValueError(f"The data frame has {len(frame):,} rows, but no columns.")
    return pl.DataFrame({name: _convert_series(series) for name, (_, series) in zip(names, frame.items(), strict=True)})


def _convert_series(series: Any) -> pl.Series:
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = pl.Series(series.array.codes)
        return _convert_series(pd.Series(series.dtype.categories)).gather(codes.set(codes < 0, None))
    if series.dtype == object:
        series = series.convert_dtypes()
    dtype = series.dtype
    if dtype.kind in "biuf" and isinstance(dtype, np.dtype):
        return pl.Series(np.asarray(series, dtype.newbyteorder("=")))
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):  # Nullable, or from Arrow.
        numbers = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return pl.Series(numbers).set(pl.Series(series.isna().to_numpy()), None)
    if dtype.kind == "M" and not isinstance(dtype, pd.ArrowDtype):
        return pl.Series(series.to_numpy("datetime64[us]"))  # In UTC, as the server takes a time with no offset.
    cells = series.to_numpy(object, na_value=None).tolist()
    return pl.Series(
        values=cells if isinstance(dtype, pd.StringDtype) else list(map(format_cell, cells)), dtype=pl.String
    )


def convert_to_pandas(outputs: pl.DataFrame, index: Any, is_nullable: bool) -> Any:
    """If `is_nullable`, integers and booleans get pandas' nullable types, whether or not any is null."""
    return pd.DataFrame({column.name: _convert_output(column, is_nullable) for column in outputs}).set_axis(index)


def _convert_output(column: pl.Series, is_nullable: bool) -> Any:
    if column.dtype == pl.String:
        return pd.array(column.to_numpy(), _TEXT_DTYPE)
    if column.dtype == pl.List:
        return pd.Series(column.to_list(), dtype=object)
    if is_nullable and not column.dtype.is_float():
        return pd.array(column.to_numpy(), "boolean" if column.dtype == pl.Boolean else "Int64")
    return column.to_numpy()
