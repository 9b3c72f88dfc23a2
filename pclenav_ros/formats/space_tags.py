"""The axes and unit that a delimited file states in its titles, comments, headings and extra cells.

A tag is explicit, as `CoordinateSystem = RAS` or `x (cm)`, and is applied. A mention is a code or a unit inside other
text, as `converted from RAS`. It is never applied: in an untagged file, one that contradicts the default is an error.
"""

import re
import reprlib
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from pclenav_ros.formats.cells import NOTES_LINE, DelimitedFile
from pclenav_ros.formats.coordinate_systems import CoordinateConvention
from pclenav_ros.formats.tables import normalize_heading, split_words


class TagProperty(StrEnum):
    AXES = "coordinate system"
    UNIT = "unit"


_METRIC_PREFIXES = {"m": "", "cm": "centi", "mm": "milli", "um": "micro"}
_VALUES = {
    TagProperty.AXES: {"ras": "RAS", "lps": "LPS", "right_anterior_superior": "RAS", "left_posterior_superior": "LPS"},
    TagProperty.UNIT: {
        **{unit: unit for unit in _METRIC_PREFIXES},
        **dict.fromkeys(("\N{GREEK SMALL LETTER MU}m", "micron", "microns"), "um"),
        **{
            prefix + suffix: unit
            for unit, prefix in _METRIC_PREFIXES.items()
            for suffix in ("metre", "metres", "meter", "meters")
        },
    },
}
_SLICER_AXES = {"0": "RAS", "1": "LPS"}
_SUPPORTED = {TagProperty.AXES: "RAS or LPS", TagProperty.UNIT: "um, mm, cm or m"}
_TAG_EXAMPLES = {TagProperty.AXES: "CoordinateSystem = RAS", TagProperty.UNIT: "Unit = mm"}
_KEYS = {
    TagProperty.AXES: r"coord(?:inate)?[ _-]?(?:system|space)|space|axes",
    TagProperty.UNIT: r"(?:(?:coordinate|position|length|xyz|[xyz])[ _-]?)?units?",
}
# A key and its value: anywhere with = or :, or as the first two cells of a line.
_KEY_VALUE_PATTERNS = {
    name: re.compile(rf'(?:\b(?:{key})"?\s*+[=:]|^\W*+(?:{key})"?[,;\t|])[\s,;|"]*+([^\s,;|"]+)', re.IGNORECASE)
    for name, key in _KEYS.items()
}
_DIRECTION = "(?:left|right|anterior|posterior|superior|inferior)"
_MENTION_PATTERNS = {
    TagProperty.AXES: re.compile(
        rf"\b(?:not )?(?:ras|lps|(?-i:[LR][AP][SI])|ijk|{_DIRECTION}(?:\W{{1,3}}{_DIRECTION}){{2}}(?! iliac)"
        rf"|[xyz]\W{{1,4}}(?:(?:axis|is|to|the|points|positive|increases|towards?) ){{0,5}}{_DIRECTION})\b",
        re.IGNORECASE,
    ),
    # After a number, a unit belongs to that number. A lone m is too common to count without "in", "unit" or a bracket.
    TagProperty.UNIT: re.compile(
        r"(?<!\d )\b(?:[mcuµμ]m|(?:centi|milli|micro)?met(?:re|er)s?|microns?|inch(?:es)?|px"
        r"|(?:pixel|voxel)s?(?! (?:size|spacing))"
        r"|(?-i:(?:(?<=\bin )|(?<=nit )|(?<=nits )|(?<=[(\[])|^)m(?![ .]+\w)))\b",
        re.IGNORECASE,
    ),
}
# Text that has only these words besides its codes and units is a tag.
_FILLER_WORDS = frozenset(
    split_words(
        "3d all and are as axes convention coordinate coordinates coordinatesystem coords fiducials frame given in "
        "landmarks orientation point points position positions slicer space system target targets the unit "
        "units values world x y z xyz"
    )
)
_POSSIBLE_NAME = re.compile(r"\b(?:M|CM|UM|Ras)\b|^\W*+m\W*+$")  # or initials


class _Statement(NamedTuple):
    line_number: int
    text: str


def parse_value(name: TagProperty, text: str) -> str | None:
    """Return the axes or the unit that `text` spells, as a CoordinateConvention value, or None."""
    return _VALUES[name].get(normalize_heading(text))


def get_key_property(heading: str) -> TagProperty | None:
    """Return the property whose values a column with this heading holds, if any."""
    return next((name for name, key in _KEYS.items() if re.fullmatch(key, normalize_heading(heading))), None)


def is_tag_word(word: str) -> bool:
    return any(word in values for values in _VALUES.values())


class SpaceTags:
    """Collects the tags and mentions of one file, and resolves them."""

    def __init__(self, file: DelimitedFile) -> None:
        self._file = file
        self._tags: dict[TagProperty, list[_Statement]] = {name: [] for name in TagProperty}
        self._late_tags: dict[TagProperty, list[_Statement]] = {name: [] for name in TagProperty}
        self._mentions: dict[TagProperty, dict[str, int]] = {name: {} for name in TagProperty}  # first line, by text
        for note in file.notes:
            self.add_mentions(NOTES_LINE, note)

    def add_line(self, line_number: int, is_above_rows: bool = True) -> None:
        """Add a title or a comment. A tag below the first row may cover only some rows, so it can only confirm."""
        text = self._file.lines[line_number - 1]
        for name, value in _find_tags(text):
            (self._tags if is_above_rows else self._late_tags)[name].append(_Statement(line_number, value))
        self.add_mentions(line_number, text)

    def add_words(self, line_number: int, text: str) -> None:
        """Add each code and unit in the heading of a coordinate column as a tag."""
        for name, word in _find_tag_words(text):
            self._tags[name].append(_Statement(line_number, word))

    def add_heading(self, line_number: int, heading: str, has_values: bool) -> None:
        """Add the heading of an extra column. If that column has values, the heading's unit is theirs alone."""
        for name, value in () if has_values else _find_tags(heading):
            self._tags[name].append(_Statement(line_number, value))
        self.add_mentions(line_number, heading, (TagProperty.AXES,) if has_values else tuple(TagProperty))

    def add_mentions(self, line_number: int, text: str, names: tuple[TagProperty, ...] = tuple(TagProperty)) -> None:
        for name in names:
            for mention in _MENTION_PATTERNS[name].findall(text.replace("_", " ")):
                self._mentions[name].setdefault(mention, line_number)

    def resolve_convention(
        self,
        convention: CoordinateConvention,
        default_axes: str = "LPS",
        row_tags: dict[TagProperty, tuple[int, str]] | None = None,
    ) -> tuple[str, str]:
        """Return the axes and the unit. `convention` applies where there is no tag."""
        row_tags = row_tags or {}
        return (
            self.resolve_property(TagProperty.AXES, convention.axes or default_axes, row_tags.get(TagProperty.AXES)),
            self.resolve_property(TagProperty.UNIT, convention.unit or "mm", row_tags.get(TagProperty.UNIT)),
        )

    def resolve_property(self, name: TagProperty, default: str, row_tag: tuple[int, str] | None = None) -> str:
        """Return the tagged value, or else `default`. `row_tag` is the line number and the text of one row's own tag.

        Raises BAD_TABLE if a tag is not supported, if tags conflict, or if an untagged file mentions another value.
        """
        tags = [*self._tags[name], *([_Statement(*row_tag)] if row_tag else [])]
        value = self._parse_tag(name, tags[0]) if tags else default
        for tag in (*tags, *self._late_tags[name]):
            if self._parse_tag(name, tag) != value:
                origin = f"line {tags[0].line_number} states" if tags else "the rows above it are read as"
                raise self._file.make_error(
                    tag.line_number,
                    f"the {name} is {reprlib.repr(tag.text)}, but {origin} {value}; state one {name}, above the rows",
                )
        for text, line_number in () if tags else self._mentions[name].items():
            if parse_value(name, text) != value:
                raise self._file.make_error(
                    line_number,
                    f"{text!r} may be the {name}, which would otherwise be read as {value}; state it as "
                    f"{_SUPPORTED[name]} in a first line such as '# {_TAG_EXAMPLES[name]}'",
                )
        return value

    def _parse_tag(self, name: TagProperty, tag: _Statement) -> str:
        value = parse_value(name, tag.text) or (_SLICER_AXES.get(tag.text) if name is TagProperty.AXES else None)
        if value is None:
            message = f"the {name} is {reprlib.repr(tag.text)}, and not {_SUPPORTED[name]}"
            raise self._file.make_error(tag.line_number, message)
        return value


def _find_tags(text: str) -> Iterator[tuple[TagProperty, str]]:
    for name, pattern in _KEY_VALUE_PATTERNS.items():
        yield from ((name, value) for value in pattern.findall(text))
    words = split_words(text)
    if not _POSSIBLE_NAME.search(text) and all(word in _FILLER_WORDS or is_tag_word(word) for word in words):
        yield from _find_tag_words(text)


def _find_tag_words(text: str) -> Iterator[tuple[TagProperty, str]]:
    return ((name, word) for word in split_words(text) for name in TagProperty if word in _VALUES[name])
