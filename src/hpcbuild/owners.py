"""Names that tell which process made a draft, so that leftovers can be found without a lock."""

import os
import re
import socket
import time
import uuid
import zlib
from pathlib import Path

# Nothing tells whether a process on another node is alive, but no draft is in use this long.
ABANDONED_AFTER_SECONDS = 24 * 3600

OWNER_TAG = re.compile(r"hpcbuild-(?P<node>[0-9a-f]{8})-(?P<pid>\d{1,8})-[0-9a-f]{8}")


def owner_tag() -> str:
    """A new one at each call."""
    return f"hpcbuild-{_this_node()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"


def is_abandoned(path: Path) -> bool:
    """Whether the name holds the tag of a process that has ended."""
    tag = OWNER_TAG.search(path.name)
    if not tag:
        return False
    if tag["node"] == _this_node():
        try:
            os.kill(int(tag["pid"]), 0)
        except ProcessLookupError:
            return True
        except PermissionError:  # another user's, and alive
            pass
    return time.time() - path.lstat().st_ctime > ABANDONED_AFTER_SECONDS


def _this_node() -> str:
    """Names the set of processes that this one can see: containers may share a host name."""
    identity = f"{socket.gethostname()} {Path('/proc/self/ns/pid').readlink()}"
    return f"{zlib.crc32(identity.encode()):08x}"
