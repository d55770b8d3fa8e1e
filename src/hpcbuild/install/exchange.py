"""Swap two folders in one step, where the kernel and the file system can."""

import ctypes
import errno
import os
import platform
from pathlib import Path

# By number, because glibc has a renameat2() wrapper only from 2.28.
_SYS_RENAMEAT2 = {"x86_64": 316, "aarch64": 276, "ppc64le": 357}
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
# NFS, Lustre and GPFS answer EINVAL, and kernels before 3.15 ENOSYS.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP)


def exchange(first: Path, second: Path) -> bool:
    """False, with nothing changed, where there is no such step."""
    number = _SYS_RENAMEAT2.get(platform.machine())
    if number is None:
        return False
    here = ctypes.c_long(_AT_FDCWD)
    failed = ctypes.CDLL(None, use_errno=True).syscall(
        ctypes.c_long(number), here, bytes(first), here, bytes(second), _RENAME_EXCHANGE
    )
    if not failed:
        return True
    code = ctypes.get_errno()
    if code in _UNSUPPORTED:
        return False
    raise OSError(code, os.strerror(code), str(second))
