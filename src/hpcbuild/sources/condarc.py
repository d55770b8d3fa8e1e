"""Where the user's own conda settings say that conda-forge is."""

import os
from pathlib import Path
from typing import Any

import yaml

from hpcbuild.errors import Refused

CHANNEL = "conda-forge"
CHANNEL_VARIABLE = "HPCBUILD_CONDA_CHANNEL"
# As in conda, a later file overrides an earlier one.
SETTINGS_FILES = (
    "/etc/conda/.condarc",
    "/etc/conda/condarc",
    "$CONDA_ROOT/.condarc",
    "$MAMBA_ROOT_PREFIX/.condarc",
    "~/.config/conda/.condarc",
    "~/.conda/.condarc",
    "~/.condarc",
    "~/.mambarc",
    "$CONDARC",
)


def conda_channels() -> list[str]:
    """URLs or folders that serve conda-forge, or else its bare name, which rattler knows."""
    if chosen := os.environ.get(CHANNEL_VARIABLE):
        return [chosen]
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        return [_below(alias)]
    for name in reversed(SETTINGS_FILES):
        path = Path(os.path.expandvars(name)).expanduser()
        if path.is_absolute() and os.access(path, os.R_OK) and (found := _read(path)):
            return found
    return [CHANNEL]


def _read(path: Path) -> list[str]:
    try:
        return [os.path.expandvars(url) for url in _channels(yaml.safe_load(path.read_bytes()))]
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        # The parser's message would quote the line, which may hold a token.
        raise Refused(
            f"{path} is not a valid conda settings file.",
            f"Correct it, or name the channel in {CHANNEL_VARIABLE}.",
        ) from error


def _channels(settings: dict[str, Any] | None) -> list[str]:
    settings = settings or {}
    if mirrors := (settings.get("mirrored_channels") or {}).get(CHANNEL):
        return [mirrors] if isinstance(mirrors, str) else list(mirrors)
    if server := (settings.get("custom_channels") or {}).get(CHANNEL):
        return [_below(server)]
    listed = [
        url for url in settings.get("channels") or [] if url.rstrip("/").endswith(f"/{CHANNEL}")
    ]
    if listed:
        return listed
    return [_below(alias)] if (alias := settings.get("channel_alias")) else []


def _below(server: str) -> str:
    return f"{server.rstrip('/')}/{CHANNEL}"
