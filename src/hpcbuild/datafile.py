"""Read a YAML or TOML file into a model, and say where it is wrong and what was probably meant."""

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from hpcbuild.errors import Refused

MOST_BYTES = 256 * 1024
MOST_VALUES = 50_000  # aliases count each time that they are used
MOST_DEPTH = 20
SHOWN_MISTAKES = 10

Location = tuple[str | int, ...]

_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"  # comes with text pasted from a web page
_NO_BREAK_FIX = "Replace the no-break spaces by ordinary ones."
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
    "tuple_type": "a list",
    "float_parsing": "a number",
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
    "false": "none",
    "no": "none",
}


class Section(BaseModel):
    """A table of a data file. A key that it does not declare is a mistake."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )


@dataclass
class Document:
    path: Path
    data: object = None
    lines: dict[Location, int] = field(default_factory=dict)  # of YAML alone
    may_be_empty: Callable[[Location], bool] = lambda location: False  # it is then a table

    def where(self, location: Location) -> str:
        """Word a place, as "site.yaml, line 7: matrix.cuda". An absent key is at its parent."""
        known = location
        while known and known not in self.lines:
            known = known[:-1]
        key = ".".join(part for part in location if isinstance(part, str))
        line = "" if self.path.suffix == ".toml" else f", line {self.lines.get(known, 1)}"
        return f"{self.path}{line}" + (f": {key}" if key else "")

    def mistake(self, location: Location, cause: str, fix: str = "") -> Refused:
        return Refused(f"{self.where(location)}: {cause}", fix)

    def as_written(self, location: Location) -> Location:
        """Drop the index that a single value gets when it is read as a list."""
        written: Location = ()
        for part in location:
            if part != "[key]" and (isinstance(part, str) or (*written, part) in self.lines):
                written += (part,)
        return written

    def check[Model: BaseModel](self, model: type[Model], fix: str = "") -> Model:
        """Read the data as `model`. Its validators get the file's folder as their context."""
        try:
            return model.model_validate(self.data, context=self.path.resolve().parent)
        except ValidationError as error:
            errors = error.errors()
            # A misspelt key is also a missing one, and a list whose values failed is too short.
            found = [e for e in errors if e["type"] not in ("missing", "too_short")] or errors
            mistakes = [
                f"{self.where(self.as_written(each['loc']))}: {_explain(each, model)}"
                for each in found[:SHOWN_MISTAKES]
            ]
            raise Refused("\n".join(mistakes), fix) from error


def read_toml(path: Path) -> Document:
    try:
        return Document(path, tomllib.loads(_read(path).decode("utf-8-sig")))
    except (ValueError, RecursionError) as error:
        raise Refused(f"Cannot read {path} as TOML: {error}.") from error


def read_yaml(path: Path, may_be_empty: Callable[[Location], bool] = lambda _: False) -> Document:
    """Read every value as text, so that 2.30 keeps its zero and 4:00:00 stays a time."""
    content, document = _read(path), Document(path, may_be_empty=may_be_empty)
    try:
        root = yaml.compose(content, yaml.SafeLoader)
        document.data = {} if root is None else _to_data(root, (), document)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, error) from error
    except yaml.YAMLError as error:
        raise Refused(f"{path} is not text.", "Save it as UTF-8.") from error
    except RecursionError as error:
        raise Refused(f"{path} is nested more than {MOST_DEPTH} deep.") from error
    return document


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    synonym = [_SYNONYMS[word]] if _SYNONYMS.get(word) in choices else []
    close = synonym or get_close_matches(word.lower().replace("-", "_"), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."


def _read(path: Path) -> bytes:
    with path.open("rb") as stream:
        content = stream.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise Refused(f"{path} is larger than such a file may be, {MOST_BYTES // 1024} KiB.")
    return content


def _to_data(node: yaml.Node, location: Location, document: Document) -> object:
    document.lines.setdefault(location, node.start_mark.line + 1)
    if len(location) > MOST_DEPTH:
        raise RecursionError
    if len(document.lines) > MOST_VALUES:
        raise Refused(f"{document.path} holds more than {MOST_VALUES} values.")
    if isinstance(node, yaml.SequenceNode):
        return [_to_data(item, (*location, i), document) for i, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, location, document)
    if "\0" in node.value:
        raise document.mistake(location, "the value holds a null character.")
    if _NO_BREAK_SPACE in node.value:
        raise document.mistake(location, "the value holds a no-break space.", _NO_BREAK_FIX)
    return node.value


def _mapping(node: yaml.MappingNode, location: Location, document: Document) -> object:
    own: dict[str, object] = {}
    merged: dict[str, object] = {}
    for number, (key, value) in enumerate(node.value):
        if not isinstance(key, yaml.ScalarNode):
            raise document.mistake(location, "a key must be a plain word.")
        here = (*location, key.value)
        earlier = document.lines.get(here)
        document.lines[here] = key.start_mark.line + 1
        if earlier:
            raise document.mistake(
                here,
                f"this key is on line {earlier} already.",
                "Keep one. Several values go in a list, and each entry of a list starts with `- `.",
            )
        if key.tag == _MERGE:
            shared = _to_data(value, here, document)
            for each in shared if isinstance(shared, list) else [shared]:
                if not isinstance(each, dict):
                    raise document.mistake(here, "only keys with values can be merged.")
                merged = each | merged
        elif value.tag != _NULL:
            own[key.value] = _to_data(value, here, document)
        elif document.may_be_empty(here):
            own[key.value] = {}
        else:
            raise document.mistake(here, "this key has no value.", _guess_value(node, number))
    return merged | own


def _guess_value(mapping: yaml.MappingNode, number: int) -> str:
    """Say what a key with no value was probably meant to be."""
    key = mapping.value[number][0].value
    if ":" in key:
        return f"Put a space after the colon: `{key.replace(':', ': ', 1)}`."
    earlier, value = mapping.value[number - 1]
    if mapping.flow_style and number and isinstance(value, yaml.ScalarNode):
        return (
            f"Inside {{...}} a comma starts a new key. Write `{earlier.value}: [{value.value}, "
            f'{key}]` for a list, or `{earlier.value}: "{value.value},{key}"` for one value.'
        )
    return "Give it one, indent the lines that belong to it, or delete it."


def _syntax_error(path: Path, error: yaml.MarkedYAMLError) -> Refused:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    cause = f"{path}, line {line}: {error.problem}"
    if error.context and error.context_mark:
        cause += f" ({error.context}, from line {error.context_mark.line + 1})"
    if "\\t" in str(error.problem):
        return Refused(f"{cause}.", "Indent with spaces: YAML takes no tabs.")
    if error.problem_mark and _NO_BREAK_SPACE in (error.problem_mark.buffer or ""):
        return Refused(f"{cause}.", _NO_BREAK_FIX)
    return Refused(f"{cause}.", "Check the indentation, brackets and quotes there.")


def _explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    kind, location = error["type"], error["loc"]
    if location == ("format_version",):
        return "this hpcbuild reads format 1, which `format_version` must name."
    if kind == "extra_forbidden":
        return f"there is no such key here. {_likely_key(model, str(location[-1]), location[:-1])}"
    if kind == "missing":
        return "this key is required."
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return f"{error['input']!r} is not a choice. {did_you_mean(str(error['input']), choices)}"
    return f"expected {_EXPECTED[kind]}." if kind in _EXPECTED else f"{error['msg']}."


def _likely_key(model: type[BaseModel], key: str, parent: Location) -> str:
    section = _section_at(model, parent)
    homes = [name for name, other in _all_sections(model) if key in other.model_fields]
    guess = did_you_mean(key, section.model_fields)
    if not homes:
        return guess
    place = f"under {homes[0]}" if homes[0] else "at the top level"
    return f"It belongs {place}." + (f" {guess}" if guess.endswith("?") else "")


def _section_at(section: type[BaseModel], location: Location) -> type[BaseModel]:
    for part in location:
        if part in section.model_fields:
            section = _section_in(section.model_fields[str(part)].annotation) or section
    return section


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _all_sections(
    section: type[BaseModel], name: str = ""
) -> Iterator[tuple[str, type[BaseModel]]]:
    yield name, section
    for key, declared in section.model_fields.items():
        if inner := _section_in(declared.annotation):
            yield from _all_sections(inner, f"{name}.{key}".lstrip("."))
