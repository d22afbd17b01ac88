"""A folder of results, in which only our own files, of the same data, are ever replaced."""

import hashlib
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ggdbayes._base.errors import InputError
from ggdbayes._base.files import replacing

# It has a line "SHA-256 name" for each file that we wrote, and "data kind hash" for their data.
MANIFEST = ".ggdbayes-files"


def file_hash(path: str | os.PathLike[str]) -> str:
    """SHA-256 of a file's bytes."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _entry(path: Path) -> str:
    return f"{file_hash(path)} {path.name}"


class Folder:
    """The folder of ``--out`` or of `Analysis.export`. It is checked when made, before long work.

    Parameters
    ----------
    names
        Every file that may be written.
    data
        Hashes that identify the data, by kind. The command line knows the file that it read, and an
        analysis knows its table. Only hashes of the same kind are compared.
    """

    def __init__(
        self, path: str | os.PathLike[str], names: Collection[str], data: Mapping[str, str]
    ) -> None:
        self.path, self.names, self.data = Path(path), names, dict(data)
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if os.path.lexists(p))
        if not nearest.is_dir():
            raise InputError(f"results need a folder, but {str(nearest)!r} is a file; name another")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"{str(nearest)!r} cannot be written to; name another folder")
        self._check()

    def results(self) -> list[str]:
        """The names of the files that we wrote and that are still there."""
        names = {line.partition(" ")[2] for line in self._manifest()}
        return sorted(name for name in names if name and os.path.isfile(self.path / name))

    @contextmanager
    def staging(self, **hashes: str) -> Iterator[Path]:
        """Yield a scratch folder. Its files move into place only once all are written.

        `hashes` of other kinds are recorded for later writers, and not compared.
        """
        missing = [p for p in (self.path, *self.path.absolute().parents) if not p.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=".ggdbayes-", dir=self.path) as scratch:
                yield Path(scratch)
                self._move_in(sorted(Path(scratch).iterdir()), self.data | hashes)
        except BaseException:
            for made in missing:
                with suppress(OSError):  # It is not empty.
                    made.rmdir()
            raise

    def _manifest(self) -> list[str]:
        manifest = self.path / MANIFEST
        return manifest.read_text(errors="replace").splitlines() if manifest.is_file() else []

    def _check(self) -> None:
        lines = self._manifest()
        for target in (self.path / name for name in self.names):
            if os.path.lexists(target) and not (target.is_file() and _entry(target) in lines):
                raise InputError(
                    f"this would replace {str(target)!r}, which ggdbayes did not write or which "
                    "has been edited; move it, or name another folder"
                )
        earlier = self._earlier_data()
        if any(earlier.get(kind, ours) != ours for kind, ours in self.data.items()):
            raise InputError(
                f"{str(self.path)!r} holds results of other data, or of another outcome; remove "
                "them, or name another folder"
            )

    def _earlier_data(self) -> dict[str, str]:
        fields = (line.split() for line in self._manifest()) if self.results() else ()
        return {words[1]: words[2] for words in fields if len(words) == 3 and words[0] == "data"}

    def _move_in(self, files: list[Path], data: dict[str, str]) -> None:
        self._check()
        # Old entries stay, so that a run cut short between two moves still owns every file.
        lines = [line for line in self._manifest() if not line.startswith("data ")]
        lines += [f"data {kind} {h}" for kind, h in (self._earlier_data() | data).items()]
        with replacing(self.path / MANIFEST) as manifest:
            manifest.write_text("\n".join(dict.fromkeys([*lines, *map(_entry, files)])) + "\n")
        for file in files:
            file.replace(self.path / file.name)
