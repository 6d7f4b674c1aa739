"""The type of an API object that has been decoded but not parsed."""

from typing import Any

Document = dict[str, Any]
