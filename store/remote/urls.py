"""URLs of bundles and of places for them. What is shown or stored of one holds no credential."""

import contextlib
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

import attrs

from redrive.store.errors import RedriveError

_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://(?P<rest>.*)", re.DOTALL)
# A password may hold a slash, as AWS's do. So it ends at the last @, unless what follows the colon is a port.
_LOGIN = re.compile(r"([^/]*|[^/:@]*:.*)@", re.DOTALL)
_HOST_AND_PORT = re.compile(r"(\[.*?\]|[^/:@]*):[0-9]+/")
_S3 = ("s3", "s3a")


@attrs.frozen
class Url:
    """A parsed URL. `shown` is the only part that is safe to print or store."""

    shown: str
    _whole: str = attrs.field(repr=False)
    _login: str = attrs.field(repr=False)
    _query: str = attrs.field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "Url":
        parts = _URL.fullmatch(text)
        if not parts or "://" in parts["rest"].partition("?")[0]:
            raise RedriveError("A URL must look like s3://bucket/path, with one scheme.")
        scheme, rest = parts["scheme"].lower(), parts["rest"]
        has_port = scheme not in _S3 and _HOST_AND_PORT.match(rest)
        login = None if has_port else _LOGIN.match(rest)
        place, _, query = rest[login.end() if login else 0 :].partition("?")
        return cls(f"{scheme}://{place.rstrip('/')}", f"{scheme}://{rest}", login[1] if login else "", query)

    def file_system(self) -> tuple[Any, str]:
        """Its fsspec file system, and the path in that."""
        import fsspec  # type: ignore[import-untyped]

        if self.shown.partition(":")[0] not in _S3:
            return fsspec.url_to_fs(self._whole)  # type: ignore[no-any-return]
        if self._query:
            raise ValueError("an S3 URL takes no query; set AWS_ENDPOINT_URL for another server")
        key, _, secret = map(urllib.parse.unquote, self._login.partition(":"))
        options = {"key": key, "secret": secret} if self._login else {}
        return fsspec.url_to_fs(self.shown, use_listings_cache=False, **options)  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def failing_as(self, what: str, kind: type[RedriveError] = RedriveError) -> Iterator[None]:
        """Turns any error into `kind`, without credentials: a file system's own errors may quote the URL."""
        try:
            yield
        except Exception as error:
            raise kind(f"{what}: {self._hidden(_cause(error))}.") from None

    def _hidden(self, text: str) -> str:
        text = re.sub(r"\?[^\s'\"]+", "", re.sub(r"://\S*@", "://", text))
        values = [pair.partition("=")[2] for pair in self._query.split("&")]
        secrets = [*self._login.split(":", 1), *(value for value in values if len(value) > 7)]
        for secret in filter(None, (*secrets, *map(urllib.parse.unquote, secrets))):
            text = text.replace(secret, "***")
        return text


def _cause(error: BaseException) -> str:
    if isinstance(error, ImportError) and "s3fs" in str(error):
        return "S3 needs redrive's extra s3, which installs s3fs"
    if isinstance(error, FileNotFoundError):
        # Over HTTP, fsspec calls every failure this.
        return _cause(error.__cause__) if error.__cause__ else "it does not exist"
    return str(getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")
