"""One commit of a git repository, kept in the store as a tarball named by its own checksum."""

import os
import re
import shutil
from pathlib import Path

from hpcbuild.errors import ToolFailed
from hpcbuild.files import sha256_of
from hpcbuild.process import run
from hpcbuild.sources import network
from hpcbuild.sources.store import scratch_beside, store_folder

SUFFIX = ".tar.gz"
COMMIT = "[0-9a-f]{40}"
# How git says that a server, such as an old one or a plain web server, gives no single commit.
BRANCHES_ONLY = re.compile("unadvertised object|not our ref|remote ref|shallow|support --depth")


def stored_snapshots(shelf: str, commit: str = "*") -> list[tuple[Path, str]]:
    """Files named SHELF-COMMIT-SHA256, each with that checksum."""
    found = sorted(store_folder().glob(f"{shelf}-{commit}-*{SUFFIX}"))
    return [(path, path.name.removesuffix(SUFFIX).rpartition("-")[2]) for path in found]


def commit_of(snapshot: Path) -> str:
    return snapshot.name.split("-")[1]


def fetch_snapshot(url: str, revision: str, shelf: str) -> None:
    """`revision` is a commit, or the name of a tag or branch."""
    if not shutil.which("git"):
        raise ToolFailed("git is not on PATH")
    with scratch_beside(store_folder() / shelf) as work:
        _git(work, "init", "--bare", "--template=")
        # git has no limit of its own on connecting, so a small request goes first.
        refs = _git(
            work, "ls-remote", "--heads", "--tags", "--", url, timeout=2 * network.CONNECT_SECONDS
        )
        commit = _resolve(revision, refs)
        network.with_retries(lambda: _fetch(work, url, commit))
        try:
            _git(work, "cat-file", "-e", f"{commit}^{{commit}}")
        except ToolFailed as error:
            raise ToolFailed("the repository does not have this commit") from error
        (work / "info").mkdir(exist_ok=True)
        (work / "info" / "attributes").write_text("* -export-ignore -filter\n")  # no LFS
        snapshot = work / f"snapshot{SUFFIX}"
        _git(work, "archive", "--format=tar.gz", "--prefix=source/", "-o", str(snapshot), commit)
        snapshot.replace(store_folder() / f"{shelf}-{commit}-{sha256_of(snapshot)}{SUFFIX}")


def _resolve(revision: str, listing: str) -> str:
    if re.fullmatch(COMMIT, revision):
        return revision
    commits = {name: commit for commit, name in re.findall(rf"({COMMIT})\t(\S+)", listing)}
    for name in (f"tags/{revision}^{{}}", f"tags/{revision}", f"heads/{revision}"):  # git's order
        if commit := commits.get(f"refs/{name}"):
            return str(commit)
    raise ToolFailed("the repository has no such tag or branch")


def _fetch(repository: Path, url: str, commit: str) -> None:
    try:
        _git(repository, "fetch", "--depth=1", "--", url, commit)
    except ToolFailed as error:
        if not BRANCHES_ONLY.search(error.cause):
            raise network.CutShort(error.cause) from error
        refs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        _git(repository, "fetch", "--", url, *refs)


def _git(repository: Path, *arguments: str, timeout: float | None = None) -> str:
    settings = (
        "core.autocrlf=false",
        "core.eol=lf",
        "gc.auto=0",
        "http.lowSpeedLimit=1",
        f"http.lowSpeedTime={network.STALL_SECONDS:.0f}",
    )
    # Under a git hook these would point at the user's own repository.
    foreign = ("GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
    env = {name: value for name, value in os.environ.items() if name not in foreign}
    env |= {"GIT_DIR": str(repository), "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    options = [word for setting in settings for word in ("-c", setting)]
    try:
        return run(["git", *options, *arguments], env=env, cwd=repository, timeout=timeout)
    except ToolFailed as error:
        raise network.reason_from(error, "fatal: ") from error
