"""The kinds of value in a site file: how each is read, and how the schema describes it."""

import re
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WithJsonSchema

T = TypeVar("T")

_TEXT_OR_NUMBER = {"type": ["string", "number"]}  # an editor reads an unquoted 2.26 as a number


def _matching(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} does not fit. Write it like {example}.")
        return text

    return AfterValidator(check)


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _architectures(value: object) -> object:
    """One spelling for 70,80 and [sm_80, sm_70], so that an exclusion finds them."""
    words = ",".join(map(str, value)) if isinstance(value, list) else value
    if not isinstance(words, str):
        return value
    parts = [part.removeprefix("sm_").replace(".", "") for part in re.split(r"[,;\s]+", words)]
    if not all(re.fullmatch("[0-9]{2,3}", part) for part in parts):
        raise ValueError(f'{words!r} does not fit. Write it like 80, or "70,80" for two in one.')
    return ",".join(sorted(set(parts), key=int))


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    if str(path).startswith("$"):
        raise ValueError("variables are not expanded. Write the path out.")
    try:
        return (Path(str(info.context)) / path.expanduser()).absolute()
    except RuntimeError:
        raise ValueError(f"there is no user {path.parts[0][1:]}.") from None


def _existing(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist.")
    return path


Word = Annotated[str, Field(min_length=1), WithJsonSchema(_TEXT_OR_NUMBER)]
Count = Annotated[int, Field(ge=1)]
Glibc = Annotated[Word, _matching(r"2\.[0-9]{1,3}", "2.26")]
CudaRelease = Annotated[Word, _matching(r"[0-9]{1,3}\.[0-9]{1,3}", "11.2")]
Cuda = Annotated[
    Word,
    AfterValidator(str.lower),
    _matching(r"none|[0-9]{1,3}\.[0-9]{1,3}", "11.2, or none for the CPU, or [none, 11.2]"),
]
Architectures = Annotated[
    str,
    BeforeValidator(_architectures),
    WithJsonSchema({"anyOf": [_TEXT_OR_NUMBER, {"type": "array", "items": _TEXT_OR_NUMBER}]}),
]
TimeLimit = Annotated[Word, _matching(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}", "4:00:00 or 1-12")]
Place = Annotated[
    Path,
    AfterValidator(_beside_the_file),
    BeforeValidator(lambda value: value or None),  # "" would mean the site file's own folder
    WithJsonSchema({"type": "string"}),
]
ExistingPlace = Annotated[Place, AfterValidator(_existing)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_listed)]
