"""The types of `predict` and `cluster`, whose result depends on their arguments."""

from collections.abc import Coroutine, Sequence
from typing import Any, Literal, Protocol, overload

lazy import polars as pl

from iris_service.client.rows import Cell, Frame, Row, Rows
from iris_service.client.types import Batch, SkippedRow

type Async[Result] = Coroutine[Any, Any, Result]
type Option = float | str | None
type OneRow = Row | Sequence[Cell]


class BlockingScoringMethod[Item](Protocol):
    """One row gives one result, and many give a batch. With `invalid="skip"`, any result may be a `SkippedRow`."""

    @overload
    def __call__(self, rows: pl.LazyFrame, *, as_frame: Literal[True], **options: Option) -> pl.DataFrame: ...
    @overload
    def __call__[F: Frame](self, rows: F, *, as_frame: Literal[True], **options: Option) -> F: ...
    @overload
    def __call__(
        self, rows: OneRow, *, invalid: Literal["skip"], as_frame: Literal[False] = ..., **options: Option
    ) -> Item | SkippedRow: ...
    @overload
    def __call__(
        self, rows: Rows, *, invalid: Literal["skip"], as_frame: Literal[False] = ..., **options: Option
    ) -> Batch[Item | SkippedRow]: ...
    @overload
    def __call__(
        self, rows: OneRow, *, invalid: Literal["error"] = ..., as_frame: Literal[False] = ..., **options: Option
    ) -> Item: ...
    @overload
    def __call__(
        self, rows: Rows, *, invalid: Literal["error"] = ..., as_frame: Literal[False] = ..., **options: Option
    ) -> Batch[Item]: ...


class AsyncScoringMethod[Item](Protocol):
    """The same overloads. One protocol cannot serve both, as a type variable takes no parameters."""

    @overload
    def __call__(self, rows: pl.LazyFrame, *, as_frame: Literal[True], **options: Option) -> Async[pl.DataFrame]: ...
    @overload
    def __call__[F: Frame](self, rows: F, *, as_frame: Literal[True], **options: Option) -> Async[F]: ...
    @overload
    def __call__(
        self, rows: OneRow, *, invalid: Literal["skip"], as_frame: Literal[False] = ..., **options: Option
    ) -> Async[Item | SkippedRow]: ...
    @overload
    def __call__(
        self, rows: Rows, *, invalid: Literal["skip"], as_frame: Literal[False] = ..., **options: Option
    ) -> Async[Batch[Item | SkippedRow]]: ...
    @overload
    def __call__(
        self, rows: OneRow, *, invalid: Literal["error"] = ..., as_frame: Literal[False] = ..., **options: Option
    ) -> Async[Item]: ...
    @overload
    def __call__(
        self, rows: Rows, *, invalid: Literal["error"] = ..., as_frame: Literal[False] = ..., **options: Option
    ) -> Async[Batch[Item]]: ...
