"""What a column's name implies: its words, its unit and its usual role."""

import re
import unicodedata
from collections.abc import Sequence

_LENGTH_SPELLINGS = {
    "cm": ("cm", "cms", "centimetre", "centimetres", "centimeter", "centimeters"),
    "mm": ("mm", "millimetre", "millimetres", "millimeter", "millimeters"),
    "in": ("in", "inch", "inches"),
}
_UNIT_SYMBOLS = ("m", "km", "μm", "um", "nm", "ft", "g", "kg", "mg", "lb", "oz", "ml", "l", "s", "ms")
UNITS = {spelling: unit for unit, spellings in _LENGTH_SPELLINGS.items() for spelling in spellings}
UNITS |= {unit: unit for unit in _UNIT_SYMBOLS}

_CURRENCY_SIGNS = {"usd": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹", "chf": "chf", "cad": "cad", "aud": "aud"}
UNITS |= _CURRENCY_SIGNS
# A minus sign counts only where it ends a word, as in `CD4-`. Elsewhere it is a hyphen.
_SIGN = re.compile(r"[$€£¥₹%+<>≤≥]|(?<=\w)-(?![\w-])")

_CLASS_NAMES = {"species", "class", "classes", "label", "labels", "variety", "cultivar", "diagnosis"}
_USUAL_TARGET_NAMES = _CLASS_NAMES | {
    "target",
    "outcome",
    "churn",
    "churned",
    "attrition",
    "survived",
    "fraud",
    "isfraud",
}
_ID_WORDS = {"id", "uuid", "guid"}
_INDEX_NAMES = {"index", "idx", "row", "rowid", "rowindex", "rowname", "rownames", "no", "nr", "#", "level0"}
_ROW_NOUNS = {"sample", "row", "record", "case", "specimen", "serial", "patient", "subject", "observation", "account"}
_CODE_WORDS = {"zip", "zipcode", "postcode", "plz", "code"}


def normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def split_words(name: str) -> list[str]:
    separated = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", separated.casefold()) or [name.strip()]


def normalize_name(name: str) -> str:
    """Equal for names that differ only in case and punctuation."""
    return "".join(split_words(name))


def split_unit(name: str) -> tuple[str, str | None]:
    """Return the normalized name without its unit, and the unit."""
    *stem_words, last_word = split_words(name)
    if stem_words and last_word in UNITS:
        if len(stem_words) > 1 and stem_words[-1] == "in":  # As in "length in cm".
            stem_words.pop()
        return "".join(stem_words), UNITS[last_word]
    if len(last_word) > 6 and last_word.endswith(("cm", "mm")):
        return "".join(stem_words) + last_word[:-2], last_word[-2:]
    return normalize_name(name), None


def extract_qualifiers(name: str) -> frozenset[str]:
    """The unit and the signs in `name`, which distinguish `price ($)` from `price (€)`, and `CD4+` from `CD4-`."""
    signs = _SIGN.findall(unicodedata.normalize("NFKC", name).replace("−", "-"))
    return frozenset(filter(None, [*signs, split_unit(name)[1]]))


def is_usual_target_name(name: str) -> bool:
    return normalize_name(name) in _USUAL_TARGET_NAMES


def is_class_name(name: str) -> bool:
    return normalize_name(name) in _CLASS_NAMES


def is_unnamed(name: str) -> bool:
    """Includes the names that pandas gives to an index."""
    return re.fullmatch(r"|unnamed\d+|indexlevel\d+", normalize_name(name)) is not None


def is_identifier_name(name: str) -> bool:
    words, normalized = split_words(name), normalize_name(name)
    if _ID_WORDS & {words[0], words[-1]} or normalized.removesuffix("id") in _ROW_NOUNS or normalized in _INDEX_NAMES:
        return True
    return words[0] in _ROW_NOUNS and words[-1] in ("no", "nr", "num", "number")


def is_code_name(name: str) -> bool:
    return split_words(name)[-1] in _CODE_WORDS and "of" not in split_words(name)  # Not `lines of code`.


def is_time_name(name: str) -> bool:
    words = split_words(name)
    return bool({words[0], words[-1]} & {"year", "date", "time", "datetime", "timestamp", "age"})


def match_name(names: Sequence[str], reference: str) -> list[int]:
    """The indices of the names that equal `reference` or, if none does, that equal it once normalized."""
    normalized = normalize_name(reference)
    matches = [index for index, name in enumerate(names) if name == reference]
    return matches or [index for index, name in enumerate(names) if normalize_name(name) == normalized]
