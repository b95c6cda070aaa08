"""Files whose rows are not only a header and data, and the columns that scoring adds."""

import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from iris_service.core.errors import ApplicationError, TooLargeError
from iris_service.tables.layouts import extract_records
from iris_service.tables.options import ParseOptions
from iris_service.tables.output_columns import plan_columns
from iris_service.tables.reader import read_table
from tests.support.data import FEATURES, FLOWERS, parse_values, prepare_table, to_csv, to_parquet
from tests.tables.variants import CLEAN, create_workbook

MEASUREMENTS = FLOWERS[FEATURES]
SUMS = ",".join(map(str, MEASUREMENTS.sum().round(1)))
OUTPUTS = ["predicted_label", "probability_a", "unusual", "model_version"]


@pytest.mark.parametrize(
    ("footer", "reasons"),
    [
        (f"{SUMS},Total\n", ["it holds totals"]),
        (f"{SUMS},\n", ["it holds totals"]),
        ("5.84,3.06,3.76,1.2,Average\n", ["it holds totals"]),
        (f"{SUMS},Total\n\nSource: field survey, 1935\n* estimated\n", ["it holds totals", *["it is a note"] * 2]),
    ],
)
def test_footer_is_left_out_and_reported(footer, reasons):
    dataset = prepare_table(CLEAN + footer.encode())
    assert (len(dataset.rows), dataset.left_out_rows) == (150, dict(enumerate(reasons, 151)))


@pytest.mark.parametrize("last_line", ["Total,3.5,2", "Average,4.5,7", "Elf,,"])
def test_last_row_that_only_resembles_a_footer_is_kept(last_line):
    content = "company,a,b\n" + "".join(f"firm {index},{index}.5,{index}\n" for index in range(9)) + last_line
    assert len(prepare_table(content.encode(), task="cluster").rows) == 10


def test_last_row_that_nearly_repeats_one_dominant_row_is_kept():
    assert len(parse_values(b"a,b\n" + b"0.01,0.02\n" * 5 + b"250,1284\n250,1283\n")) == 7


def test_footer_after_the_first_block():
    content = b"a,b\n" + b"1.5,2.5\n" * 600_000 + b"Total,1500000\n"
    table = read_table(io.BytesIO(content), ParseOptions())
    assert sum(block.height for block in table.blocks) == 600_000
    assert table.left_out_rows == {600_001: "it holds totals"}


def edit_workbook(content, edit):
    workbook, buffer = openpyxl.load_workbook(io.BytesIO(content)), io.BytesIO()
    edit(workbook, workbook.active)
    workbook.save(buffer)
    return buffer.getvalue()


def test_hidden_sheet_is_not_a_second_table():
    def hide_second_sheet(workbook, sheet):
        workbook.worksheets[1].sheet_state = "veryHidden"

    content = edit_workbook(create_workbook(FLOWERS, FLOWERS[:100]), hide_second_sheet)
    assert [len(prepare_table(content, **options).rows) for options in ({}, {"sheet": "Sheet 2"})] == [150, 100]


def test_merged_value_fills_its_range():
    def merge_species(workbook, sheet):
        for first_row in 2, 52, 102:
            sheet.merge_cells(f"E{first_row}:E{first_row + 49}")

    dataset = prepare_table(edit_workbook(create_workbook(FLOWERS), merge_species))
    assert dataset.labels.tolist() == np.repeat([0, 1, 2], 50).tolist()


@pytest.mark.parametrize(("value", "message"), [("#DIV/0!", "a spreadsheet error"), ("=A4*2", "no saved value")])
def test_workbook_cell_without_a_value_names_the_cause(value, message):
    content = edit_workbook(create_workbook(FLOWERS), lambda workbook, sheet: sheet.cell(4, 2, value))
    with pytest.raises(ApplicationError, match=f"Row 3: sepal_width holds .*{message}"):
        prepare_table(content)


def test_header_of_two_rows_is_combined():
    content = b"Sepal,,Petal,,Species\nlength,width,length,width,\n" + CLEAN.partition(b"\n")[2]
    schema = prepare_table(content).schema
    assert schema.feature_names == ["Sepal length", "Sepal width", "Petal length", "Petal width"]
    assert schema.target == "Species"


@pytest.mark.parametrize(
    "content",
    [
        b"size,currency\nM,USD\nL,EUR\n",
        b"size,price\nS,\nL,2.5\n",
        b"contract,price\nFull time,1.5\nOne year,2.5\n",
        b"key,price\nID-1,1.5\nID-2,2.5\n",
    ],
)
def test_categories_that_resemble_units_or_names_are_data(content):
    table = read_table(io.BytesIO(content), ParseOptions())
    assert (table.column_names, table.first_block.height) == (content.decode().split("\n")[0].split(","), 2)


def test_first_row_with_missing_numbers_is_not_part_of_the_header():
    frame = FLOWERS.assign(left="f", right="f")
    frame.iloc[0, :3] = np.nan
    assert len(prepare_table(frame).rows) == 150


@pytest.mark.parametrize(
    "content",
    [
        to_csv(FLOWERS.set_axis(range(1, 151)), index=True, header=False),
        b"150,4,setosa,versicolor,virginica\n" + to_csv(MEASUREMENTS.assign(y=np.repeat([0, 1, 2], 50)), header=False),
    ],
    ids=["row numbers", "a line of counts"],
)
def test_headerless_flowers_with_an_extra_column(app, content):
    expected = app.http.post("/predict", content=CLEAN).json()
    assert app.http.post("/predict", content=content).json() == expected


def test_numeric_column_names_are_matched_by_name():
    assert parse_values(b"550,450\n2.5,1.5\n2.5,5.5\n", ["450", "550"]) == [[1.5, 2.5], [5.5, 2.5]]


@pytest.mark.parametrize(
    ("feature", "column"),
    [("price ($)", "price (€)"), ("price (USD)", "price (£)"), ("CD4+", "CD4-"), ("age >5", "age <5")],
)
def test_name_with_another_sign_does_not_match(feature, column):
    assert parse_values(f"{feature.upper()},b\n1,2\n".encode(), [feature, "b"]) == [[1, 2]]
    with pytest.raises(ApplicationError, match="no column for"):
        parse_values(f"{column},b\n1,2\n".encode(), [feature, "b"])


def test_another_column_never_multiplies_a_number_by_1000():
    assert parse_values(b'a,b\n1.125,"1,5"\n2.25,"2,5"\n') == [[1.125, 1.5], [2.25, 2.5]]
    for content in b'a,b,note\n1.125,2,"1,5"\n', b"a;b;note\n1,125;2;1.5\n":
        with pytest.raises(ApplicationError, match=r"in row 1 of 'a'.*set decimal"):
            parse_values(content)


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", ["крупный", "мелкий"]),
        ("cp1250", ["większy łoś", "żółty źrebak"]),
        ("cp1252", ["größer", "très petit"]),
        ("cp1252", ["España", "France"]),
        ("cp1252", ["Bodø", "Tromsø"]),
        ("cp932", ["大きい花", "小さい花"]),
        ("cp949", ["작은 꽃", "큰 꽃입니다"]),
    ],
)
def test_legacy_encoding_is_detected_and_named(encoding, labels):
    dataset = prepare_table(to_csv(FLOWERS.assign(species=labels * 75)).decode().encode(encoding))
    assert list(dataset.schema.classes) == labels
    assert labels[0].encode(dataset.encoding) == labels[0].encode(encoding)


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records", "values"])
def test_pandas_json_layouts(orient):
    records = extract_records(json.loads(MEASUREMENTS[:3].to_json(orient=orient)))
    rows = [[record[name] for name in FEATURES] if type(record) is dict else record for record in records]
    assert rows == MEASUREMENTS[:3].to_numpy().tolist()


@pytest.mark.parametrize("orient", ["columns", "index"])
def test_layouts_with_text_row_labels_need_the_feature_names(orient):
    frame = MEASUREMENTS[:2].set_axis(["first", "second"])
    assert extract_records(json.loads(frame.to_json(orient=orient)), FEATURES) == frame.to_dict("records")
    with pytest.raises(ApplicationError, match="columns or rows"):
        extract_records(json.loads(frame.to_json(orient=orient)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a": [1, 2], "b": [3]}', "rows of 'b' differ"),
        (b'{"columns": ["a", "b"], "data": [[1, 2], [3]]}', "Row 2 of"),
        (gzip.compress(CLEAN)[:-20], "gzip file is damaged"),
        (to_parquet(FLOWERS)[:-20], "Parquet file is damaged"),
        (b"% a comment\n" * 500 + b"@RELATION iris\n@ATTRIBUTE a REAL\n", "CSV, TSV"),
        (b"0.0 1:0.5 2:0.1\n1.0 1:0.4 2:0.2\n", "CSV, TSV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_or_unsupported_file_names_the_cause(content, message):
    with pytest.raises(ApplicationError, match=message):
        parse_values(content)


@pytest.mark.parametrize("encode_frame", [lambda frame: gzip.compress(to_csv(frame)), to_parquet])
def test_compressed_file_is_limited_by_its_unpacked_size(encode_frame):
    content = encode_frame(pd.DataFrame({"a": np.ones(500_000), "b": 2}))
    assert len(content) < 100_000
    with pytest.raises(TooLargeError, match="max_body_bytes"):
        read_table(io.BytesIO(content), ParseOptions(), max_bytes=1_000_000)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["model_version", "x"], ["model_version", "x", *OUTPUTS[:3], "model_version_2"]),
        (["predicted_label", "x"], ["predicted_label", "x", "predicted_label_2", *OUTPUTS[1:]]),
        (["probability_of_rain", *OUTPUTS, "error", "mine"], ["probability_of_rain", "mine", *OUTPUTS]),
        (
            ["unusual", *OUTPUTS[:2], "unusual_2", "model_version"],
            ["unusual", *OUTPUTS[:2], "unusual_2", "model_version"],
        ),
    ],
)
def test_scoring_replaces_only_its_own_columns(names, expected):
    assert plan_columns(names, OUTPUTS)[1] == expected
