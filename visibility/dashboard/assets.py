"""The page's files, read once, so that no request ever names a path on disk."""

from pathlib import Path

_PAGE = Path(__file__).with_name("page")
_MEDIA_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


def load() -> dict[str, tuple[str, bytes]]:
    """Media type and content, by the path in a URL."""
    files = {
        f"/{file.relative_to(_PAGE).as_posix()}": (_MEDIA_TYPES[file.suffix], file.read_bytes())
        for file in _PAGE.rglob("*")
        if file.suffix in _MEDIA_TYPES and not file.name.startswith(".")
    }
    files["/"] = files.pop("/index.html")
    return files
