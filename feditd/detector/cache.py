"""Files that take seconds to make, and hold nothing of a site's. They are kept in Hugging Face's cache."""

import tempfile
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from huggingface_hub.constants import HF_ASSETS_CACHE
from xxhash import xxh3_128

_PACKAGE = Path(__file__).parents[1]


class CachedFile:
    def __init__(self, kind: str, stamp: str, name: str) -> None:
        """`stamp` must change with whatever the file is made from."""
        self._kind, self._stamp = kind, stamp
        self._path = Path(HF_ASSETS_CACHE, "feditd", f"{kind}-{stamp}-{name}")

    def read(self) -> bytes | None:
        """Return `None` if it is missing or damaged."""
        with suppress(OSError), self._path.open("rb") as file:
            checksum, content = file.read(xxh3_128().digest_size), file.read()
            if checksum == xxh3_128(content).digest():
                return content
        return None

    def write(self, content: bytes) -> None:
        """Also remove the files of this kind that have another stamp."""
        folder = self._path.parent
        with suppress(OSError):  # without a cache, the next start is only slower
            folder.mkdir(parents=True, exist_ok=True)
            for outdated in {*folder.glob(f"{self._kind}-*")} - {*folder.glob(f"{self._kind}-{self._stamp}-*")}:
                outdated.unlink()
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                with Path(scratch, self._path.name).open("wb") as file:
                    file.writelines([xxh3_128(content).digest(), content])
                Path(file.name).replace(self._path)


@cache
def code_stamp(packages: tuple[str, ...], libraries: tuple[str, ...] = ()) -> str:
    """Changes with the source of some of feditd's packages, and with the versions of `libraries`."""
    digest = xxh3_128(repr([version(library) for library in libraries]).encode())
    for package in packages:
        for source in sorted((_PACKAGE / package).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()
