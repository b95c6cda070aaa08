import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iris_service.core.errors import ApplicationError
from iris_service.core.limits import ModelLimits
from iris_service.tables.options import ParseOptions
from iris_service.tables.reader import read_table
from iris_service.tables.writer import CsvWriter
from iris_service.training.prepare import prepare_dataset
from iris_service.training.presets import Preset, get_preset
from iris_service.training.settings import TrainingSettings
from tests.support.data import FEATURES, FLOWERS, parse_values, to_csv
from tests.tables.variants import CLEAN, VARIANTS, create_workbook


def read_bytes(content, **options):
    return read_table(io.BytesIO(content), ParseOptions(**options))


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_trains_on_the_same_data(name):
    dataset = prepare_dataset(read_bytes(VARIANTS[name]), get_preset("iris"), TrainingSettings(), ModelLimits())
    assert (dataset.rows == FLOWERS[FEATURES].to_numpy()).all()
    assert [dataset.schema.classes[label] for label in dataset.labels] == FLOWERS.species.tolist()


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_has_the_same_data_without_the_preset(name):
    dataset = prepare_dataset(read_bytes(VARIANTS[name]), Preset(), TrainingSettings(), ModelLimits())
    expected_rows = FLOWERS[FEATURES[::-1] if name == "columns in reverse" else FEATURES].to_numpy()
    assert dataset.rows[:, :4] == pytest.approx(expected_rows * (10 if name == "millimetres" else 1))
    assert dataset.labels.tolist() == np.repeat([0, 1, 2], 50).tolist()


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (b'a,b\n"1,234.5",2\n', {}, [[1234.5, 2]]),
        ("a;b\n1.234,5;1\u00a0234\n".encode(), {}, [[1234.5, 1234]]),
        (b"a;b\n1,234;2\n", {}, [[1.234, 2]]),
        (b'a,b\n"1,234",2\n', {"decimal": "point"}, [[1234, 2]]),
        (b'a,b\n"1,234",2\n', {"decimal": "comma"}, [[1.234, 2]]),
        ("a,b\n−1.5,+.5\n".encode(), {}, [[-1.5, 0.5]]),
        (b"x,y\na,b\n1,2\n", {"header": 2}, [[1, 2]]),
        (b"1,2", {}, [[1, 2]]),
        (b"a,b\n", {}, []),
        ("a,b,c\n1,2,Пале\n".encode("cp1251"), {"encoding": "cp1251"}, [[1, 2]]),
        (b'{"b": 2, "a": 1}\n{"A": 3, "b": 4}\n', {}, [[1, 2], [3, 4]]),
    ],
)
def test_parsed_values(content, options, expected):
    assert parse_values(content, **options) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b'a,b\n"1,234",2\n', "'1,234' in row 1 of 'a'.*set decimal"),
        (b"a;b\n1.234;2\n", "set decimal"),
        (b"x,y\nc,d\n1,2\n3,4\n", "Line 1 and line 2.*set header"),
        (b"a,b\n1,2\n3,4\n5,6\n1,5,2\n", "Row 4: the row has more cells"),
        (b"a,b\n1,2\n3\n5,6\n", "Row 2: b has no value"),
        (b"a,b\n1,2\n1_0,2\n3,4\n", "Row 2: a must be a number"),
        (b"x,2\n1,2\n3,4\n5,6\n", "line 1 names 'x', '2'"),
        (b'a,b\n1,2\n3,"4\n5,6\n', "stray quote"),
        (b"a,A,b\n1,2,3\n", "more than once"),
        (b"1,2,3\n4,5,6\n", "no header and 3 numeric columns"),
        (b'[{"a": true, "b": 1}]', "Row 1: a must be a number"),
        (b'// Flowers\n[{"a": 1, "b": 1}]', "a comment or a code fence"),
        (b"@relation iris\n@attribute a numeric\n", "CSV, TSV"),
        (b"1 1:0.5 2:0.1\n2 1:0.4 2:0.2\n", "CSV, TSV"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "CSV, TSV"),
        (b"PK\x03\x04junk", "damaged workbook"),
        (create_workbook(FLOWERS, FLOWERS), "set sheet to one of 'Sheet 1', 'Sheet 2'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_or_invalid_table_is_rejected(content, message):
    with pytest.raises(ApplicationError, match=message):
        parse_values(content)


def test_column_in_another_unit_does_not_match():
    assert parse_values(b"mass\n5\n", ["mass_g"]) == [[5]]
    with pytest.raises(ApplicationError, match="no column for 'mass_g'"):
        parse_values(b"Mass (kg)\n5\n", ["mass_g"])


def test_inches_are_converted_for_iris():
    table = to_csv((FLOWERS[FEATURES] / 2.54).add_suffix(" (inches)").join(FLOWERS.species))
    assert prepare_dataset(
        read_bytes(table), get_preset("iris"), TrainingSettings(), ModelLimits()
    ).rows == pytest.approx(FLOWERS[FEATURES].to_numpy())


def test_numbers_as_column_names():
    table = to_csv(FLOWERS.set_axis([400, 410, 420, 430, "species"], axis=1))
    assert prepare_dataset(
        read_bytes(table), get_preset("spectra"), TrainingSettings(), ModelLimits()
    ).schema.feature_names == ["400", "410", "420", "430"]


def test_non_ascii_text_and_quoted_newlines_after_the_first_block():
    text = "a,b,note\n" + '1.5,2,"one\ntwo"\n' * 300_000 + "3,4,Adélie\n"
    blocks = list(read_bytes(text.encode("cp1252")).blocks)
    assert len(blocks) > 1
    assert sum(block.height for block in blocks) == 300_001
    assert blocks[-1].row(-1)[:3] == ("3", "4", "Adélie")


@given(
    numbers=st.lists(st.tuples(*[st.floats(-1e90, 1e90)] * 2), min_size=1, max_size=8),
    note=st.text("abé\"' ,;\t|\n-=1", max_size=8),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    order=st.permutations(["a", "b", "note"]),
)
def test_pandas_csv_round_trip(numbers, note, separator, decimal, ending, encoding, order):
    numbers = [(0.25, -1.5), *numbers]
    frame = pd.DataFrame(numbers, columns=["a", "b"]).assign(note="n" + note + "n")[order]
    content = frame.to_csv(index=False, sep=separator, decimal=decimal, lineterminator=ending).encode(encoding)
    assert parse_values(content) == list(map(list, numbers))

    # Random letters are no evidence of which legacy encoding a file has.
    table = read_bytes(content, encoding=encoding if encoding == "cp1252" else None)
    writer = CsvWriter(table, ["added"])
    written = writer.encode_header() + b"".join(
        writer.encode_rows(block, [block[:, 0].is_null()]) for block in table.blocks
    )
    reread_frame = pd.read_csv(io.BytesIO(written), sep=separator, decimal=decimal, keep_default_na=False)
    pd.testing.assert_frame_equal(reread_frame[order], frame, check_dtype=False)


def test_formulas_are_escaped_and_signed_numbers_and_keys_are_not():
    cells = [
        "=1+1",
        "+SUM(A1)",
        "@x",
        "-2+3",
        " =x",
        "\t=x",
        "-A1",
        "+cmd|x",
        "-1.5",
        "-1e-3",
        "-$2",
        "a=b",
        "-Ab3x",
        "+44 20 7946",
    ]
    table = read_bytes(json.dumps([{"=head": cell, "a": 1.5} for cell in cells]).encode())
    writer = CsvWriter(table, ["added"])
    written = writer.encode_header() + writer.encode_rows(table.first_block, [table.first_block[:, 1]])
    parsed_rows = [row[0] for row in csv.reader(io.StringIO(written.decode()))]
    assert parsed_rows == ["'=head", *("'" + cell for cell in cells[:8]), *cells[8:]]


_FRAGMENTS = b',|;|\t| |\n|\r|"|1|2.5|3,5|a|class|NA|cm|\xe9|\0'.split(b"|")
_FRAGMENTS += [
    b"[",
    b"]",
    b"{",
    b"}",
    b":",
    b'"a"',
    b"null",
    b"NaN",
    b"\xef\xbb\xbf",
    b"\xff\xfe",
    b"1e999",
    b"sep=;\n",
]


@st.composite
def draw_mutated_table(draw):
    original = draw(st.sampled_from([b"", CLEAN[:200], *VARIANTS.values()]))
    content = bytearray(original)
    for _ in range(draw(st.integers(1, 3))):
        index = draw(st.integers(0, min(len(content), 300)) | st.integers(0, len(content)))
        content[index : index + draw(st.sampled_from([0, 1, 9, 10**6]))] = b"".join(
            draw(st.lists(st.sampled_from(_FRAGMENTS), max_size=12))
        )
    return bytes(content)


@given(draw_mutated_table(), st.sampled_from(["iris", "other"]))
def test_arbitrary_bytes_are_parsed_or_rejected(content, model):
    try:
        dataset = prepare_dataset(read_bytes(content), get_preset(model), TrainingSettings(k=2), ModelLimits())
    except ApplicationError:
        return
    is_nullable = [feature.nullable for feature in dataset.schema.features]
    assert (np.isfinite(dataset.rows) | np.isnan(dataset.rows) & is_nullable).all()


@pytest.mark.parametrize("encode_frame", [lambda frame: frame.to_json(orient="records").encode(), create_workbook])
@pytest.mark.parametrize("options", [{}, {"decimal": "comma"}])
def test_typed_numbers_do_not_depend_on_the_decimal_mark(encode_frame, options):
    frame = pd.DataFrame({"a": [1.125, 2.375, 3.625], "b": ["1,5", "2,5", 3.125]})
    assert parse_values(encode_frame(frame), **options) == [[1.125, 1.5], [2.375, 2.5], [3.625, 3.125]]


@pytest.mark.parametrize("separator", [" ", ",", ", ", ";", "\t"])
@pytest.mark.parametrize("name", ["Smith, John", "a; b", "a | b", "1 Main St, 2"])
def test_quoted_text_does_not_choose_the_separator(separator, name):
    rows = [['"name"', '"a"', '"b"'], *([f'"{name}"', str(index), "2.5"] for index in range(5))]
    content = "\n".join(map(separator.join, rows)).encode()
    assert parse_values(content) == [[index, 2.5] for index in range(5)]
