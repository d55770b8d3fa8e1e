"""Dotted version numbers, compared as numbers: 2.9 is below 2.26."""

import re
from typing import Self

from hpcbuild.errors import Refused


class Version(tuple[int, ...]):
    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})*", text.strip()):
            raise Refused(f"{text!r} is not a version number.", "Write it like 2.26 or 11.2.")
        return cls(int(part) for part in text.split("."))

    @property
    def series(self) -> Version:
        """Keep major and minor alone: 11.2 for 11.2.152."""
        return Version(self[:2])

    def __str__(self) -> str:
        return ".".join(map(str, self))
