"""Sources that are not paths: cameras, URLs and standard input, and how to speak of them without their secrets."""

import re
from pathlib import Path

STDIN = "-"
# All up to the last @ is taken for the login, because people leave / # ? and @ in passwords unescaped.
_URL = re.compile(r"(?P<scheme>[a-zA-Z][a-zA-Z0-9+]+)://(?P<login>.*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)")
# Some cameras take the login in the path: /user=admin_password=1234_channel=1
_PATH_SECRET = re.compile(r"(?i)(pass(word|wd)?|pwd?|token|key|secret|auth)=.*")


def is_url(source: str) -> bool:
    return _URL.fullmatch(source) is not None


def is_camera(source: str) -> bool:
    return (source.isdecimal() and not Path(source).exists()) or re.fullmatch(r"/dev/video\d+", source) is not None


def is_address(source: str) -> bool:
    return source == STDIN or is_url(source) or is_camera(source)


def redacted(source: str) -> str:
    """A URL without its login and its query, where tokens go. Anything else is unchanged."""
    if not (url := _URL.fullmatch(source)):
        return source
    if re.search(r"[/?].*=", url["login"] or ""):  # that @ may be inside a secret further on, so no part is safe
        return f"{url['scheme']}://***"
    return f"{url['scheme']}://{url['host']}" + _PATH_SECRET.sub(r"\1=***", url["path"])


def address_name(source: str) -> str:
    """What its output files are called."""
    if source == STDIN:
        return "stdin"
    if is_camera(source):
        return f"camera-{source.removeprefix('/dev/video')}"
    host, _, path = redacted(source).partition("://")[2].partition("/")
    return re.sub(r"[^\w.-]+", "-", Path(path).stem or host).strip("-.")[:100] or "stream"
