"""The Open Inference Protocol's request and response bodies. The class names appear in OpenAPI."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

# MLServer's content types.
FRAME_CONTENT_TYPE = "pd"
JSON_CONTENT_TYPE = "pd_json"
TEXT_CONTENT_TYPE = "str"

_MAX_REQUESTED_OUTPUTS = 100


class _StrictModel(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class Parameters(_StrictModel):
    binary_data_size: int | None = Field(None, ge=0, description="Of an input: its bytes after the JSON")
    binary_data: bool | None = Field(None, description="Of an output: whether it is sent as bytes")
    binary_data_output: bool = Field(False, description="Of the request: the default for its outputs")
    content_type: str | None = Field(
        None,
        description="Of the request: pd asks for one output for each column. Of an input: pd_json marks JSON elements",
    )
    classification: Literal[0] = Field(0, description="Triton's top-k extension is not offered")


class InputTensor(_StrictModel):
    name: str = Field(max_length=1000)
    shape: list[Annotated[int, Field(ge=0, le=2**40)]] = Field(max_length=8)
    datatype: str
    parameters: Parameters | None = None
    data: Any = Field(None, description="Values in row-major order, flat or nested")


class RequestedOutput(_StrictModel):
    name: str
    parameters: Parameters | None = None


class InferRequest(_StrictModel):
    id: str | None = Field(None, max_length=1000)
    parameters: Parameters | None = None
    inputs: list[InputTensor] = Field(min_length=1, max_length=10_000, fail_fast=True)
    outputs: list[RequestedOutput] | None = Field(None, max_length=_MAX_REQUESTED_OUTPUTS)


class TensorMetadata(_StrictModel):
    name: str
    datatype: str
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: list[Any] = []
    parameters: dict[str, int | str] = {}


class InferResponse(_StrictModel):
    model_name: str
    model_version: str
    id: str = ""
    parameters: dict[str, str] = {}
    outputs: list[OutputTensor]
