"""The settings that disambiguate a file."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from iris_service.core.schema import DateOrder

SUPPORTED_FORMATS = "CSV, TSV, space-separated text, JSON, JSON Lines, Parquet or .xlsx"
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
DECIMAL_MARKS = {"point": ".", "comma": ","}
ZIP_SIGNATURE = b"PK\x03\x04"
GZIP_SIGNATURE = b"\x1f\x8b\x08"
PARQUET_SIGNATURE = b"PAR1\x15"
PARQUET_MEDIA_TYPE = "application/vnd.apache.parquet"


class ParseOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    separator: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = Field(
        None, description="What separates the cells"
    )
    decimal: Literal["point", "comma"] | None = Field(None, description="The decimal mark")
    date_order: DateOrder | None = Field(None, description="Whether 03/04/2024 has the day or the month first")
    encoding: str | None = Field(None, max_length=40, description="The text's encoding, such as cp1251")
    header: int | None = Field(None, ge=0, le=150, description="The line of column names, or 0 for none")
    sheet: str | None = Field(None, max_length=100, description="The workbook's sheet")

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError, ValueError:
            raise ValueError("is not a known text encoding") from None
        return encoding
