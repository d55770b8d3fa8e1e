"""Read a site file, and say where it is wrong and what was probably meant."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from hpcbuild.errors import Refused
from hpcbuild.site.document import Document, Location, read_document
from hpcbuild.site.model import FORMAT_VERSION, Section, SiteFile

SHOWN_MISTAKES = 10

_EXPECTED = {
    "string_type": "one value",
    "path_type": "a path",
    "model_type": "keys with values, as `key: value`",
    "dict_type": "keys with values, as `key: value`",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "too_short": "at least one value",
    "string_too_short": "a value",
}
# Words that people bring from other tools, and that are too far off for a guess by spelling.
_SYNONYMS = {
    "arch": "cuda_arch",
    "architectures": "cuda_arch",
    "name": "package",
    "packages": "matrix",
    "prefix": "install_root",
    "queue": "partition",
    "specs": "matrix",
    "walltime": "time",
    "lmod": "lua",
    "all": "world",
}


def read_site_file(path: Path) -> tuple[SiteFile, Document]:
    document = read_document(path)
    try:
        file = SiteFile.model_validate(document.data, context=path.resolve().parent)
    except ValidationError as error:
        raise Refused("\n".join(_describe(error.errors(), document))) from error
    if file.host is None and file.glibc_max is None:
        raise document.mistake(
            ("host",),
            "this key, or glibc_max, is required.",
            "Name the hosts that must load the packages, such as `host: sles15.2`.",
        )
    return file, document


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    synonym = [_SYNONYMS[word]] if _SYNONYMS.get(word) in choices else []
    close = synonym or get_close_matches(word.lower().replace("-", "_"), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."


def _describe(errors: list[ErrorDetails], document: Document) -> list[str]:
    # A misspelt key is also a missing one, and a list whose values failed is also too short.
    found = [e for e in errors if e["type"] not in ("missing", "too_short")] or errors
    return [
        f"{document.where(as_written(error['loc'], document))}: {_explain(error)}"
        for error in found[:SHOWN_MISTAKES]
    ]


def as_written(location: Location, document: Document) -> Location:
    """Without the index that a single value gets when it is read as a list."""
    written: Location = ()
    for part in location:
        if part != "[key]" and (isinstance(part, str) or (*written, part) in document.lines):
            written += (part,)
    return written


def _explain(error: ErrorDetails) -> str:
    kind, location = error["type"], error["loc"]
    if location == ("format_version",):
        return f"this hpcbuild reads format {FORMAT_VERSION}."
    if kind == "extra_forbidden":
        return f"there is no such key here. {_likely_key(str(location[-1]), location[:-1])}"
    if kind == "missing":
        return "this key is required."
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "literal_error":
        choices = get_args(_section_at(location[:-1]).model_fields[str(location[-1])].annotation)
        return f"{error['input']!r} is not a choice. {did_you_mean(str(error['input']), choices)}"
    return f"expected {_EXPECTED[kind]}." if kind in _EXPECTED else f"{error['msg']}."


def _likely_key(key: str, parent: Location) -> str:
    section = _section_at(parent)
    homes = [name for name, other in _all_sections(SiteFile) if key in other.model_fields]
    guess = did_you_mean(key, section.model_fields)
    if not homes:
        return guess
    place = f"under {homes[0]}" if homes[0] else "at the top level"
    return f"It belongs {place}." + (f" {guess}" if guess.endswith("?") else "")


def _section_at(location: Location) -> type[Section]:
    section: type[Section] = SiteFile
    for part in location:
        if part in section.model_fields:
            section = _section_in(section.model_fields[str(part)].annotation) or section
    return section


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _all_sections(section: type[Section], name: str = "") -> Iterator[tuple[str, type[Section]]]:
    yield name, section
    for key, field in section.model_fields.items():
        if inner := _section_in(field.annotation):
            yield from _all_sections(inner, f"{name}.{key}".lstrip("."))
