"""Finding a workbook's formulas that have no saved value, which calamine reads as empty cells."""

import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from typing import BinaryIO
from xml.etree import ElementTree

_RELATIONSHIP_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
# A formula whose saved result is an empty string has t="str".
_UNCALCULATED_CELL = re.compile(
    rb'<c (?![^<>]*t="str")[^<>]*?r="([A-Z]{1,3})(\d{1,7})"[^<>]*+><f[^<>]*+>(?:[^<]*+</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def find_uncalculated_cells(file: BinaryIO) -> Iterator[tuple[str, int, int]]:
    """Yield each cell's sheet name, row index and column index."""
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {element.get("Id"): element.get("Target", "") for element in relationships}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            target = targets.pop(sheet.get(_RELATIONSHIP_ID), None)
            content = archive.read(target[1:] if target[0] == "/" else f"xl/{target}") if target else b""
            for letters, row_number in _UNCALCULATED_CELL.findall(content) if b"<f" in content else ():
                column_number = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
                yield sheet.get("name", ""), int(row_number) - 1, column_number - 1
