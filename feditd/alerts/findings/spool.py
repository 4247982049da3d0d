"""Findings wait on disk with their evidence until a scan knows their order."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any


class FindingSpool:
    def __init__(self, temporary: IO[bytes]) -> None:
        self._temporary = temporary
        self._offsets: dict[str, int] = {}

    def add(self, finding: dict[str, Any]) -> None:
        self._offsets[finding["id"]] = self._temporary.tell()
        self._temporary.write(json.dumps(finding).encode() + b"\n")

    def write(self, ids: Iterable[str], path: Path) -> None:
        """Write these findings as JSON Lines. Add none afterwards."""
        with path.open("wb") as lines:
            for id in ids:
                self._temporary.seek(self._offsets[id])
                lines.write(self._temporary.readline())
