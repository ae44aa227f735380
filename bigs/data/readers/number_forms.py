"""The forms in which people write numbers: units, thousands separators and negatives.

A form is only taken off the text. What is left is parsed by polars.
"""

import re

import polars as pl

from bigs.data.schema import Mark, NumberForm

_CURRENCY_CODES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES KRW "
    "MXN MYR NGN NOK NZD PHP PKR PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"
)
_CURRENCY_WORDS = r"[Kk]r\.? zł Kč Ft lei Rs\.? Rp\.? S?Fr\. руб\.? грн 元 円 원"
_CURRENCY_SIGNS = "$¢£¤¥฿₠-⃀￥"
_CURRENCY = "|".join(
    [f"[A-Z]{{0,3}}[{_CURRENCY_SIGNS}][A-Z]{{0,3}}", *_CURRENCY_CODES.split(), *_CURRENCY_WORDS.split()]
)
_PERCENT = "[%‰％]"
_POINT_CURRENCIES = ("$", "US$", "USD", "£", "GBP", "¥", "JPY", "₹", "INR")
# Each form of a sign, and how polars reads it. In this order.
_SIGNS = {r"^\(\s*(.*?)\s*\)$": "-$1", r"^[−–]": "-"}
# These need the column's first rows to have a form, since a stray 65- may be a range.
_RARE_SIGNS = {
    r"^(.*\d)\s*[-−]$": "-$1",
    r"(\d)[.,][-–]$": "$1",  # 5,- is a whole amount.
    r"^([-+])\s+": "$1",
}
# With a decimal point: 1,234,567.8, 1 234 567.8, 1'234'567.8 and India's 12,34,567.8.
_GROUPED = r"([1-9]\d{0,2}([,'’\s]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"
_IN_DOUBT = r"^[1-9]\d{0,2}[.,]\d{3}$"
_MANY_VALUES = 20
_FULL_WIDTH = dict(zip("０１２３４５６７８９．，＋－", "0123456789.,+-", strict=True))


def _decorated(unit: str, digits: str) -> str:
    signs = r"[-+−–(\s]*"
    return (
        rf"^{signs}(?P<before>{unit})??{signs}(?P<digits>{digits})(?:[.,][-–])?"
        rf"[)\s]*(?P<after>{unit})?[-−)\s]*$"
    )


DECORATED = _decorated(
    f"{_CURRENCY}|{_PERCENT}", r"(?:\d{1,3}(?:(?:,\d\d)*[,.'’\s]\d{3})+|\d+)(?:[.,]\d+)?|\.\d+"
)
"""A number in any known form. Both polars and `re` take it."""
_WITH_ANY_UNIT = _decorated(r"[^\d\s()+−–<>=~-]{1,8}?", r"\d(?:[\d.,'’\s]*\d)?|\.\d+")


def swap_marks(text: pl.Series) -> pl.Series:
    return text.str.replace_many([",", "."], [".", ","])


def undecorated(text: pl.Series, form: NumberForm | None, decimal_comma: bool, is_grouped: bool) -> pl.Series:
    """Float64, with null for a cell that is no number of this form."""
    text = text.str.replace_many(_FULL_WIDTH)
    if form and form.unit:
        bare = text.str.replace(form.unit, " ", literal=True).str.strip_chars()
        text = bare.set((bare == "-") & (text != "-"), "0")  # A spreadsheet's accounting format: $ -
    if text.str.contains(r"^[(−–]|^[-+]\s|[-−–]$").any():
        for pattern, plain in (_SIGNS | _RARE_SIGNS if form else _SIGNS).items():
            text = text.str.replace(pattern, plain)
    text = swap_marks(text) if decimal_comma else text
    if is_grouped:
        joined = text.str.replace_many([",", "'", "’", " ", "\xa0", "\u202f", "\u2009"], [""])
        text = joined.zip_with(text.str.contains(f"^[-+]?{_GROUPED}$"), text)
    return text.cast(pl.Float64, strict=False)


def find_form(text: pl.Series, file_mark: Mark | None) -> NumberForm | None:
    """The form of a sample's cells, none of them missing. None if they are mostly no numbers."""
    # Taking cells apart is slow, and each distinct one says all that there is to know.
    text = text.unique(maintain_order=True)
    if not text.head(100).str.contains(r"^\D{0,12}\d[\d.,'’\s]*\D{0,12}$").any():
        return None
    parts = text.str.extract_groups(_WITH_ANY_UNIT).struct.unnest().drop_nulls("digits")
    if parts.is_empty():
        return None
    digits, units = parts["digits"], parts["before"].fill_null(parts["after"])
    unit = units.drop_nulls().mode().sort().first() if units.count() else ""
    assert isinstance(unit, str)
    with_unit = parts.filter(units == unit)
    if unit and not _is_unit(unit, with_unit, int(digits.str.contains("[1-9]").sum()), text):
        unit = ""
    if not unit and not file_mark and text.str.contains(r"^\(\d+,\d+\)$").all():
        return None  # These may be pairs.
    return NumberForm(unit, _find_mark(digits, unit, with_unit["before"].count() > 0, file_mark))


def _is_unit(unit: str, with_unit: pl.DataFrame, nonzero: int, text: pl.Series) -> bool:
    """`with_unit` has the parts of the cells that bear it."""
    if re.fullmatch(_CURRENCY, unit):
        return True
    if re.fullmatch(_PERCENT, unit):
        return with_unit.height >= nonzero  # Beside 5%, a bare 0.07 may be 7% or 0.07%.
    # Any other word may be part of a code, such as R11 or 2nd. A measurement has many values.
    if with_unit.height < 0.9 * len(text) or with_unit["digits"].n_unique() <= _MANY_VALUES:
        return False
    if with_unit["before"].count():
        is_amount = with_unit["digits"].str.contains(r"[.,]\d\d$").all()
        return is_amount and (len(unit) > 1 or text.str.contains(f"{unit} ", literal=True).any())
    is_seat = text.str.contains(r"^\d+[A-Z]$").all()
    return not (is_seat or unit[0] in ".,:@" or with_unit["digits"].str.contains(r"^0\d").any())


def proven_marks(digits: pl.Series) -> list[Mark]:
    """Each decimal mark without which some cell would be no number."""
    number = rf"^({_GROUPED}|\d*\.?\d+)$"
    with_point, with_comma = digits.str.contains(number), swap_marks(digits).str.contains(number)
    proofs: dict[Mark, pl.Series] = {"point": with_point & ~with_comma, "comma": with_comma & ~with_point}
    return [mark for mark, proof in proofs.items() if proof.any()]


def _find_mark(digits: pl.Series, unit: str, is_before: bool, file_mark: Mark | None) -> Mark | None:
    """None if nothing settles it. A cell such as 1,234 is then refused."""
    is_money, proven = bool(re.fullmatch(_CURRENCY, unit)), proven_marks(digits)
    doubtful = digits.filter(digits.str.contains(_IN_DOUBT))
    if len(proven) == 1:
        other = "," if proven == ["point"] else "."
        # Among bare numbers, 1.234 beside 1,5 may as well come from another program.
        is_mixed = doubtful.str.contains(other, literal=True).any()
        has_groups = digits.str.contains(r"\d\D\d+\D\d").any()
        # And in a file of decimal points, 1,2 may be a list.
        is_odd = not unit and file_mark not in (None, proven[0]) and digits.n_unique() <= _MANY_VALUES
        return proven[0] if is_money or has_groups or not (is_mixed or is_odd) else None
    if proven:
        return None
    if file_mark or doubtful.is_empty():
        return file_mark or (
            "point" if unit in _POINT_CURRENCIES or digits.str.contains(r"\D").any() else None
        )
    # Only small prices, such as fuel's 1,659 €, have three decimals.
    is_large = is_before or doubtful.str.len_chars().max() != len("1,659")
    has_commas = doubtful.str.contains(",", literal=True).all()
    return "point" if unit in _POINT_CURRENCIES or (is_money and has_commas and is_large) else None


def is_in_doubt(text: pl.Series, form: NumberForm) -> pl.Series:
    """The amounts, such as 1.234 €, whose point may mark decimals or thousands."""
    is_open = form.decimal is None and bool(re.fullmatch(_CURRENCY, form.unit))
    return text.str.contains(r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$") & is_open
