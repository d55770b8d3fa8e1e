"""The user's say in where downloads come from."""

import os
import re
from pathlib import Path
from typing import Any

import yaml
lazy import certifi

from hpcbuild.credentials import escape_url, split_credentials
from hpcbuild.errors import Refused

ORIGINS = "HPCBUILD_ORIGINS"
MIRRORS = "HPCBUILD_MIRRORS"
CONDA_CHANNEL = "HPCBUILD_CONDA_CHANNEL"
DEBIAN_MIRROR = "HPCBUILD_DEBIAN_MIRROR"
CERTIFICATES = "SSL_CERT_FILE"
SYSTEM_CERTIFICATES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu
    "/etc/pki/tls/certs/ca-bundle.crt",  # RHEL
    "/etc/ssl/ca-bundle.pem",  # SLES
)

REGISTRIES = ("debian", "conda", "pypi")
KINDS = ("mirror", "registry", *REGISTRIES, "upstream")
DEFAULT_ORDER = "mirror,registry,upstream"

CONDA_FORGE = "conda-forge"
# As in conda, a later file overrides an earlier one.
CONDARC_FILES = (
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


def origin_ranks() -> dict[str, int]:
    """Rank the kinds of origin that may be used. A lower rank is tried first."""
    ranks: dict[str, int] = {}
    words = (os.environ.get(ORIGINS, "").strip() or DEFAULT_ORDER).replace(",", " ")
    for rank, word in enumerate(words.split()):
        if word not in KINDS:
            raise Refused(
                f"{ORIGINS} names an unknown kind of origin: {word!r}.",
                f"List some of {', '.join(KINDS)}, with commas.",
            )
        ranks = dict.fromkeys(REGISTRIES if word == "registry" else [word], rank) | ranks
    return ranks


def on_mirror(url: str) -> str | None:
    """Rewrite an upstream URL by the longest rule that starts it."""
    url, rules = split_credentials(url)[0], {}
    for number, rule in enumerate(split_urls(os.environ.get(MIRRORS, "")), 1):
        if not (match := re.fullmatch(r"(\w+://.*?)=(\w+://(.*@)?\S+)", rule)):
            raise Refused(  # by number, as the text may hold a password
                f"Rule {number} of {MIRRORS} is not two URLs joined by '='.",
                "Write it like https://github.com/=https://mirror.example.org/github/ "
                "or https://github.com/=file:///shared/github/, with spaces between rules.",
            )
        rules[split_credentials(match[1])[0].removesuffix("/") + "/"] = (
            match[2].removesuffix("/") + "/"
        )
    # Whole path segments only, so that a rule for .../re leaves .../re2 alone.
    start = max((start for start in rules if f"{url}/".startswith(start)), key=len, default=None)
    return start and f"{url}/".replace(start, rules[start], 1).removesuffix("/")


def split_urls(text: str) -> list[str]:
    """Split a list at the spaces that start a URL, as a password may hold others."""
    return re.split(r"\s+(?=\w+://)", text.strip()) if text.strip() else []


def as_url(url_or_folder: str) -> str:
    if "://" in url_or_folder:
        return escape_url(url_or_folder).rstrip("/")
    if re.match("[^/]*:.*@", url_or_folder):  # in a path, nothing would hide the password
        raise Refused("A mirror's address has a password and no scheme.", "Start it with https://.")
    return Path(url_or_folder).expanduser().absolute().as_uri()


def apply_client_settings() -> None:
    """Put the one proxy and the one certificate setting where each client looks for them."""
    env = os.environ
    for name in ("https_proxy", "http_proxy", "all_proxy", "no_proxy"):
        if name.upper() in env:  # apt-get and git read some in lower case alone
            env.setdefault(name, env[name.upper()])
    if "https_proxy" in env:  # Debian's mirrors are often plain HTTP
        env.setdefault("http_proxy", env["https_proxy"])
    for name, value in env.items():
        if name.lower() in ("https_proxy", "http_proxy", "all_proxy") and value.strip():
            env[name] = proxy_url(value)

    if not any(map(os.path.isfile, SYSTEM_CERTIFICATES)):  # rattler would panic
        env[CERTIFICATES] = certificates()
    if chosen := env.get(CERTIFICATES):
        if not (Path(chosen).is_file() and os.access(chosen, os.R_OK)):
            raise Refused(
                f"{CERTIFICATES} names {chosen}, which is not a readable file.",
                "Name a file of certificates in PEM form, or unset it.",
            )
        env[CERTIFICATES] = str(Path(chosen).absolute())  # clients run in other folders
        for name in ("PIP_CERT", "GIT_SSL_CAINFO"):
            env.setdefault(name, env[CERTIFICATES])


def certificates(*own_variables: str) -> str:
    """Name the file of authorities to trust: a client's own setting, the user's, or the host's."""
    chosen = filter(None, map(os.environ.get, (*own_variables, CERTIFICATES)))
    return next(chosen, "") or next(filter(os.path.isfile, SYSTEM_CERTIFICATES), certifi.where())


def has_proxy() -> bool:
    return any(map(os.environ.get, ("https_proxy", "http_proxy", "all_proxy")))


def proxy_url(text: str) -> str:
    return escape_url(text if re.match(r"\s*\w+://", text) else f"http://{text.strip()}")


def conda_channels() -> list[str]:
    """List the URLs that serve conda-forge, or else give a bare name, which rattler knows."""
    return [each if re.fullmatch(r"\w[\w/-]*", each) else as_url(each) for each in _channels()]


def _channels() -> list[str]:
    if chosen := os.environ.get(CONDA_CHANNEL):
        return [chosen]
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        return _channels_in({"channel_alias": alias})
    for name in reversed(CONDARC_FILES):
        path = Path(os.path.expandvars(name)).expanduser()
        if not (path.is_absolute() and os.access(path, os.R_OK)):
            continue
        try:
            if found := _channels_in(yaml.safe_load(path.read_bytes()) or {}):
                return [os.path.expandvars(url) for url in found]
        except yaml.YAMLError, AttributeError, TypeError:
            raise Refused(  # the parser's message would quote the line, which may hold a token
                f"{path} is not a valid conda settings file.",
                f"Correct it, or name the channel in {CONDA_CHANNEL}.",
            ) from None
    return [CONDA_FORGE]


def _channels_in(condarc: dict[str, Any]) -> list[str]:
    if mirrors := (condarc.get("mirrored_channels") or {}).get(CONDA_FORGE):
        return [mirrors] if isinstance(mirrors, str) else list(mirrors)
    server = (condarc.get("custom_channels") or {}).get(CONDA_FORGE)
    channels = condarc.get("channels") or []
    listed = [url for url in channels if url.rstrip("/").endswith(f"/{CONDA_FORGE}")]
    if listed and not server:
        return listed
    server = server or condarc.get("channel_alias")
    return [f"{server.rstrip('/')}/{CONDA_FORGE}"] if server else []
