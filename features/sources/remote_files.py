"""A file on the Hugging Face Hub, of which only the parts that are read are fetched."""

import io
import re

from huggingface_hub import get_session
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, httpx

from onnx_eta.errors import InputError

# Between two weights there is only a short header, and a graph's nodes come in one long stretch.
_LEAST_AHEAD, _MOST_AHEAD = 2**11, 2**20
_TIMEOUT_SECONDS = 60


class RemoteFile(io.BufferedIOBase):
    def __init__(self, url: str) -> None:
        self._url, self._headers = url, build_hf_headers() | {"Accept-Encoding": "identity"}
        self._position, self._start, self._content, self._ahead = 0, 0, b"", _LEAST_AHEAD
        self.size = self._fetch(0, _LEAST_AHEAD)

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        first = self._position
        end = self.size if size is None or size < 0 else min(first + size, self.size)
        if first >= end:
            return b""
        held = self._start + len(self._content)
        if self._start <= first <= held < end:
            kept, self._ahead = self._content[first - self._start :], min(2 * self._ahead, _MOST_AHEAD)
            self._fetch(held, end + self._ahead)
            self._start, self._content = first, kept + self._content
        elif not self._start <= first < end <= held:
            self._ahead = _LEAST_AHEAD
            self._fetch(first, end + self._ahead)
        self._position = end
        return self._content[first - self._start : end - self._start]

    def _fetch(self, first: int, end: int) -> int:
        """Gives the size of the whole file."""
        headers = self._headers | {"Range": f"bytes={first}-{end - 1}"}
        with get_session().stream(
            "GET", self._url, headers=headers, timeout=_TIMEOUT_SECONDS, follow_redirects=True
        ) as reply:
            hf_raise_for_status(reply)
            sent = re.fullmatch(rf"bytes {first}-\d+/(\d+)", reply.headers.get("Content-Range", ""))
            if not sent and (first or int(reply.headers.get("Content-Length", end + 1)) > end):
                raise InputError(
                    f"{reply.url.host} does not answer range requests, and would send the weights too. "
                    "Download the model, and give its path."
                )
            self._start, self._content = first, reply.read()
        if reply.url.netloc != httpx.URL(self._url).netloc:
            # The Hub sends a large file's readers to its storage, which must not get the token.
            self._url, self._headers = str(reply.url), {"Accept-Encoding": "identity"}
        return int(sent[1]) if sent else len(self._content)
