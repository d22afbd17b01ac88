"""Opening whatever a result's `save` wrote."""

import os
from typing import TYPE_CHECKING

from ggdbayes._base.errors import InputError
from ggdbayes._model.storage.selections import MAGIC

if TYPE_CHECKING:
    from ggdbayes._study.certificates.certificate import Certificate
    from ggdbayes._study.selection.result import Selection

HEAD_SIZE = 1024  # Enough to pass any blank space before a certificate's opening brace.


def load(path: str | os.PathLike[str]) -> "Certificate | Selection":
    """Open a saved selection or certificate. Its content tells which, whatever its name.

    Parameters
    ----------
    path : str or path
        A file that `Selection.save` or `Certificate.save` wrote.

    Returns
    -------
    Selection or Certificate
        It predicts from raw rows, and needs none of those that it was fitted to. A certificate's
        numbers are taken on trust; `verify` recomputes them.

    Raises
    ------
    InputError
        If the file cannot be read, is damaged, or comes from a newer release.

    Examples
    --------
    >>> import pathlib, tempfile, numpy as np, ggdbayes as gb
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.json")
    ...     gb.certify(X, X[:, 0] > 0, method="occam", progress=False).save(path)
    ...     gb.load(path).predict([[2.0, 0.0, 0.0]])
    array([ True])
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, and not be a {type(path).__name__}")
    name = repr(os.fspath(path))
    try:
        with open(path, "rb") as file:
            head = file.read(HEAD_SIZE)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path") from None
    # Each is imported only if it is needed, since a selection brings NumPyro.
    if head.startswith(MAGIC):
        from ggdbayes._study.selection.result import Selection

        return Selection.load(path)
    if b"{" in head:
        from ggdbayes._study.certificates.certificate import Certificate

        return Certificate.load(path)
    raise InputError(
        f"{name} is damaged, or is not a certificate or a selection; give a file that "
        "`--out` or a result's save method wrote"
    )
