"""Rewrite the byte arrays in some folders' .cc files as string literals of the same bytes.

Upstream keeps ready-made GPU code as 30 million numbers. A compiler builds a tree node for each
number, but reads a string as one token.
"""

import re
import sys
from pathlib import Path

ARRAY = re.compile(rb"(unsigned char \w+\[\] = )\{([^}]*)\}")
# The literal's own terminator stands in for the last byte, so that the size stays the same.
LAST_BYTE = b",0x00"


def as_string(array: re.Match[bytes]) -> bytes:
    numbers = b"," + array[2].translate(None, b" \t\r\n").removesuffix(b",")
    escapes = numbers.removesuffix(LAST_BYTE).replace(b",0x", b"\\x")
    is_plain_hex = escapes.translate(None, b"0123456789abcdef") == b"\\x" * numbers[1:].count(b",")
    if not (numbers.endswith(LAST_BYTE) and is_plain_hex):
        return array[0]
    return b'%s"%s"' % (array[1], escapes)


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        for file in Path(folder).rglob("*.cc"):
            text = file.read_bytes()
            if (rewritten := ARRAY.sub(as_string, text)) != text:
                file.write_bytes(rewritten)
