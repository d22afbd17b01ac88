"""What the commands write: JSON, and a folder in which only our own files are replaced."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ggdbayes._app.cli.streams import note
from ggdbayes._base.errors import InputError
from ggdbayes._base.files import replacing

MANIFEST = ".ggdbayes-files"  # Lines of "SHA-256 name", for the files that we wrote.


def json_text(content: dict[str, Any]) -> str:
    """Strict JSON."""
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def _entry(path: Path) -> str:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {path.name}"


class Folder:
    """The folder of ``--out``. It is checked when made, before any long work.

    `names` lists every file that the command may write.
    """

    def __init__(self, path: str, names: Sequence[str]) -> None:
        self.path, self._names = Path(path), names
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if os.path.lexists(p))
        if not nearest.is_dir():
            raise InputError(f"--out needs a folder, but {str(nearest)!r} is a file; name another")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"{str(nearest)!r} cannot be written to; give --out another folder")
        self._check_ours()

    def _check_ours(self) -> list[str]:
        """The manifest's lines, once it is sure that nothing else would be replaced."""
        manifest = self.path / MANIFEST
        ours = manifest.read_text(errors="replace").splitlines() if manifest.is_file() else []
        for target in (self.path / name for name in self._names):
            if os.path.lexists(target) and not (target.is_file() and _entry(target) in ours):
                raise InputError(
                    f"--out would replace {str(target)!r}, which ggdbayes did not write or which "
                    "has been edited; move it, or name another folder"
                )
        return ours

    def for_partial(self, summary: str) -> "Folder":
        """Where a partial result may go: here if nothing whole would be lost, and otherwise below.

        `summary` is the JSON file whose key "partial" tells what an earlier run left.
        """
        self._check_ours()
        if not any((self.path / name).exists() for name in self._names):
            return self
        earlier = self.path / summary
        if earlier.exists() and json.loads(earlier.read_text()).get("partial"):
            return self
        return Folder(str(self.path / "partial"), self._names)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield a scratch folder. Its files move into place only once all are written."""
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".ggdbayes-", dir=self.path) as scratch:
            yield Path(scratch)
            written = sorted(Path(scratch).iterdir())
            # Old entries stay, so that a run cut short between two moves still owns every file.
            entries = dict.fromkeys([*self._check_ours(), *map(_entry, written)])
            with replacing(self.path / MANIFEST) as manifest:
                manifest.write_text("\n".join(entries) + "\n")
            for file in written:
                file.replace(self.path / file.name)
        note(f"Saved in {self.path}")
        others = sorted(set(self._names) - {file.name for file in written})
        if stale := [name for name in others if (self.path / name).exists()]:
            note(f"These are from an earlier run, and not from this one: {', '.join(stale)}")
