"""YAML as plain text values that remember their lines. 2.30 stays "2.30", and 4:00:00 a time."""

from dataclasses import dataclass, field
from pathlib import Path

import yaml

from hpcbuild.errors import Refused

MOST_BYTES = 256 * 1024
MOST_VALUES = 50_000  # aliases count each time that they are used
MOST_DEPTH = 20

Location = tuple[str | int, ...]

_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_MEANT_WHEN_EMPTY = ("gpu_test",)
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"  # comes with text pasted from a web page
_NO_BREAK_FIX = "Replace the no-break spaces by ordinary ones."


@dataclass
class Document:
    path: Path
    data: object = None
    lines: dict[Location, int] = field(default_factory=dict)

    def where(self, location: Location) -> str:
        """Such as "site.yaml, line 7: matrix.cuda". A key that is absent gets its parent's line."""
        known = location
        while known and known not in self.lines:
            known = known[:-1]
        key = ".".join(part for part in location if isinstance(part, str))
        return f"{self.path}, line {self.lines.get(known, 1)}" + (f": {key}" if key else "")

    def mistake(self, location: Location, cause: str, fix: str = "") -> Refused:
        return Refused(f"{self.where(location)}: {cause}", fix)


def read_document(path: Path) -> Document:
    with path.open("rb") as stream:
        content = stream.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise Refused(f"{path} is larger than a site file may be, {MOST_BYTES // 1024} KiB.")
    document = Document(path)
    try:
        root = yaml.compose(content, yaml.SafeLoader)
        document.data = {} if root is None else _plain(root, (), document)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, error) from error
    except yaml.YAMLError as error:
        raise Refused(f"{path} is not text.", "Save it as UTF-8.") from error
    except RecursionError as error:
        raise Refused(f"{path} is nested more than {MOST_DEPTH} deep.") from error
    return document


def _plain(node: yaml.Node, location: Location, document: Document) -> object:
    document.lines.setdefault(location, node.start_mark.line + 1)
    if len(location) > MOST_DEPTH:
        raise RecursionError
    if len(document.lines) > MOST_VALUES:
        raise Refused(f"{document.path} holds more than {MOST_VALUES} values.")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*location, i), document) for i, item in enumerate(node.value)]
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
    for key, value in node.value:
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
            shared = _plain(value, here, document)
            for each in shared if isinstance(shared, list) else [shared]:
                if not isinstance(each, dict):
                    raise document.mistake(here, "only keys with values can be merged.")
                merged = each | merged
        elif value.tag == _NULL and key.value in _MEANT_WHEN_EMPTY:
            own[key.value] = {}
        elif value.tag != _NULL:  # any other key with no value is as good as absent
            own[key.value] = _plain(value, here, document)
    return merged | own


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
