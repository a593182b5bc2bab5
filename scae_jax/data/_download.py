"""Downloads a file, checked, so that it is either whole or absent."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import pooch
import requests
from urllib3.exceptions import MaxRetryError

_ATTEMPTS = 3
_FIRST_PAUSE_SECONDS = 0.5
_CONNECT_AND_READ_TIMEOUTS = (5, 60)


def download(urls: Sequence[str], sha256: str, target: Path) -> str | None:
    """Tries each mirror in turn, and again after a failure that may pass. Says why, if all fail."""
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=_CONNECT_AND_READ_TIMEOUTS)
    for url in urls:
        for attempt in range(_ATTEMPTS):
            time.sleep(_FIRST_PAUSE_SECONDS * attempt**2)
            try:
                pooch.retrieve(url, sha256, target.name, target.parent, downloader=downloader)
                return None
            except (OSError, ValueError) as error:
                reason, may_pass = _diagnose(error)
                if not may_pass:
                    break
    return reason


def _diagnose(error: Exception) -> tuple[str, bool]:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"the server answered {status}", status >= 500 or status == 429
    if isinstance(error, requests.RequestException):
        if error.args and isinstance(error.args[0], MaxRetryError):
            return "the server cannot be reached", False
        return "the transfer broke off", True
    if isinstance(error, OSError):
        return f"it cannot be saved: {error.strerror or error}", False
    return "what arrived had the wrong SHA-256", True
