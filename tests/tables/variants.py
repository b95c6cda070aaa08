"""The built-in flowers and a mixed table, as people and their programs save them."""

import gzip
import io
import json

import pandas as pd

from tests.support.data import FLOWERS, to_csv, to_parquet
from tests.support.mixed import CHURN_TABLE

CLEAN = to_csv(FLOWERS)
_MEASUREMENTS = FLOWERS.iloc[:, :4]
_FLOWERS_WITH_NOTES = FLOWERS.assign(note=['Léa said "so, so"; 5\nmore', "€", ""] * 50)
_HEADER, _, _BODY = CLEAN.partition(b"\n")
_R_HEADER = b'"Sepal.Length" "Sepal.Width" "Petal.Length" "Petal.Width" "Species"\n'


def create_workbook(*sheets, **options):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        for index, sheet in enumerate(sheets):
            sheet.to_excel(writer, sheet_name=f"Sheet {index + 1}", index=False, **options)
    return buffer.getvalue()


def rename_columns(*names):
    return FLOWERS.set_axis([*names, "Class"], axis=1)


VARIANTS = {
    "tabs": to_csv(FLOWERS, sep="\t"),
    "pipes": to_csv(FLOWERS, sep="|"),
    "semicolons and decimal commas": to_csv(FLOWERS, sep=";", decimal=","),
    "tabs and decimal commas": to_csv(FLOWERS, sep="\t", decimal=","),
    "quoted decimal commas": to_csv(FLOWERS, decimal=","),
    "spaces and decimal commas": to_csv(FLOWERS, sep=" ", decimal=","),
    "aligned columns": FLOWERS.to_string().encode(),
    "R's write.table": _R_HEADER
    + to_csv(FLOWERS.set_axis(map(str, range(1, 151))), sep=" ", index=True, header=False, quoting=2),
    "R's write.csv": to_csv(FLOWERS, index=True, quoting=2),
    "an id that leaks the class": to_csv(FLOWERS.rename_axis("Id"), index=True),
    "no header": _BODY,
    "no header, and a title": b"Flowers\n\n" + _BODY,
    "a header of 0, 1, 2": to_csv(FLOWERS.set_axis(range(5), axis=1)),
    "a byte order mark": b"\xef\xbb\xbf" + CLEAN,
    "UTF-16": to_csv(_FLOWERS_WITH_NOTES, sep="\t").decode().encode("utf-16"),
    "UTF-16 with no mark": CLEAN.decode().encode("utf-16-le"),
    "Windows-1252": to_csv(_FLOWERS_WITH_NOTES).decode().encode("cp1252"),
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "CR": CLEAN.replace(b"\n", b"\r"),
    "a title and details": b"Iris, measured in 1935\nRows:,150\n,,,,\n" + CLEAN,
    "comments": b"# one\n# two, three\n" + CLEAN,
    "Excel's sep line": b"sep=;\n" + to_csv(FLOWERS, sep=";"),
    "group names above the header": b"Sepal,,Petal,,\n" + CLEAN,
    "a row of units": _HEADER + b"\ncm,cm,cm,cm,\n" + _BODY,
    "a row of dashes": _HEADER + b"\n-,-,-,-,\n" + _BODY,
    "empty rows": CLEAN.replace(b"setosa\n", b"setosa\n\n  \n,,,,\n") + b",,,,\n\n",
    "padding": CLEAN.replace(b",", b" ,  "),
    "a space before quotes": to_csv(FLOWERS, quoting=1).replace(b",", b", "),
    "trailing separators": CLEAN.replace(b"\n", b",,\n"),
    "trailing separators in the data alone": _HEADER + b"\n" + _BODY.replace(b"\n", b",\n"),
    "a stray quote": _HEADER + b",note\n" + _BODY.replace(b"\n", b',5" pot\n'),
    "columns in reverse": to_csv(FLOWERS.iloc[:, ::-1]),
    "other spellings": to_csv(rename_columns("SepalLengthCm", "sepal width (cm)", "Petal.Length", "PETAL-WIDTH")),
    "millimetres": to_csv(
        rename_columns(*(f"{name} [mm]" for name in _MEASUREMENTS)).pipe(
            lambda frame: frame.assign(**(frame.iloc[:, :4] * 10).round())
        )
    ),
    "other labels": to_csv(FLOWERS.assign(species="Iris-" + FLOWERS.species.str.title())),
    "exponents": to_csv(FLOWERS, float_format="%.3e"),
    "JSON": FLOWERS.to_json(orient="records", indent=2).encode(),
    "JSON in UTF-16": FLOWERS.to_json(orient="records").encode("utf-16"),
    "JSON arrays": FLOWERS.to_json(orient="values").encode("utf-16"),
    "JSON Lines": FLOWERS.to_json(orient="records", lines=True).encode(),
    "JSON Lines with CR": FLOWERS.to_json(orient="records", lines=True).replace("\n", "\r").encode(),
    "a Markdown fence": b"```csv\n" + CLEAN + b"```\n",
    "gzip": gzip.compress(CLEAN),
    "Parquet": to_parquet(FLOWERS),
    "a workbook": create_workbook(FLOWERS),
    "a workbook with notes first": create_workbook(pd.DataFrame({"Notes": ["None"]}), FLOWERS, startrow=2, startcol=1),
}

_JSON_OPTIONS = {"date_format": "iso"}
_UPPER_CASE = CHURN_TABLE.assign(member=CHURN_TABLE.member.map({True: "TRUE", False: "FALSE"}))
_PADDED = CHURN_TABLE.assign(plan=" " + CHURN_TABLE.plan.str.upper() + " ")
_SPLIT = json.loads(CHURN_TABLE.to_json(orient="split", index=False, **_JSON_OPTIONS))
MIXED_VARIANTS = {
    "German": to_csv(_UPPER_CASE, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "American, month first": to_csv(_UPPER_CASE, date_format="%m/%d/%Y %I:%M %p"),
    "month names": to_csv(CHURN_TABLE, sep="\t", date_format="%d-%b-%y"),
    "dollars": to_csv(CHURN_TABLE.assign(spend=CHURN_TABLE.spend.map("${:,.2f}".format))),
    "R": to_csv(CHURN_TABLE, na_rep="NA", index=True),
    "yes and no": to_csv(CHURN_TABLE.assign(member=CHURN_TABLE.member.map({True: "yes", False: "No"}))),
    "padded upper case": to_csv(_PADDED, quoting=1),
    "gzip": gzip.compress(to_csv(CHURN_TABLE)),
    "Parquet": to_parquet(CHURN_TABLE),
    "a workbook": create_workbook(CHURN_TABLE),
    "JSON columns": CHURN_TABLE.to_json(**_JSON_OPTIONS).encode(),
    "JSON Lines": CHURN_TABLE.to_json(orient="records", lines=True, **_JSON_OPTIONS).encode(),
    "dataframe_split": json.dumps({"dataframe_split": _SPLIT}).encode(),
    "dataframe_records": b'{"dataframe_records": %b}' % CHURN_TABLE.to_json(orient="records", **_JSON_OPTIONS).encode(),
}
