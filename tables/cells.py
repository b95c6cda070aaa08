"""Parsing text cells as numbers: with either decimal mark, thousands marks, and a currency or percent sign."""

import re

import polars as pl

_GROUP_SEPARATORS = "' ’\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_SYMBOL = r"(?:[A-Z]{0,2}[$¢£¥€₩₪₫₱₴₹₺₽฿￥]|%)"
_SPACE = "[ \u00a0\u202f]*"
_SIGN = "[-+−]?"


def _build_number_pattern(decimal_mark: str) -> str:
    """The second alternative is a negative number as accountants write it."""
    group_separator = f"[{_OTHER_MARK[decimal_mark]}{_GROUP_SEPARATORS}]"
    integer = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group_separator}[0-9]{{3}})+)"
    digits = f"(?:{integer}(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)"
    prefix, suffix = f"{_SYMBOL}{_SPACE}", f"{_SPACE}{_SYMBOL}"
    amount = f"(?:{prefix}{digits}|{digits}(?:{suffix})?)"
    return rf"(?:{_SIGN}(?:{amount}|{digits}[eE][-+]?[0-9]+)|\({amount}\)|{prefix}(?:[-−]{digits}|\({digits}\)))"


NUMBER_PATTERNS = {decimal_mark: f"^{_build_number_pattern(decimal_mark)}$" for decimal_mark in ".,"}
_ANY_NUMBER = re.compile(f"{_build_number_pattern('.')}|{_build_number_pattern(',')}|[-+]?(?i:inf|infinity)")


def is_number(cell: str) -> bool:
    return _ANY_NUMBER.fullmatch(cell) is not None


def parse_numbers(cells: pl.Series, decimal_mark: str) -> pl.Series:
    """Each text cell as a float, or null. `12.5%` is 0.125, as in a spreadsheet."""
    if decimal_mark != ".":
        return _parse_formatted(cells, decimal_mark)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers
    unparsed_indices = (numbers.is_null() & cells.is_not_null()).arg_true()
    return numbers.scatter(unparsed_indices, _parse_formatted(cells.gather(unparsed_indices), "."))


def extract_symbols(cells: pl.Series) -> pl.Series | None:
    """Each cell's currency or percent sign, or None if no cell has one."""
    return cells.str.extract(_SYMBOL, 0) if cells.str.contains(_SYMBOL).any() else None


def _parse_formatted(cells: pl.Series, decimal_mark: str) -> pl.Series:
    """Slower than a cast, but accepts padding, group separators, signs and a typographic minus."""
    cells = cells.str.strip_chars()
    is_valid = cells.str.contains(NUMBER_PATTERNS[decimal_mark])
    replacements = {decimal_mark: ".", "−": "-", "(": "-"}
    replacements |= dict.fromkeys(_OTHER_MARK[decimal_mark] + _GROUP_SEPARATORS + ")", "")
    text = cells.str.replace_many(replacements)
    if cells.str.contains(_SYMBOL).any():
        # The exponent gives the float nearest to the fraction, which a division does not.
        text = text.str.replace(r"^%(.*)", "${1}%").str.replace("%", "e-2", literal=True).str.replace(_SYMBOL, "")
    return text.cast(pl.Float64, strict=False).set(~is_valid.fill_null(False), None)
