"""A stand-in for a user's function that shares no NumPy array object with it.

JAX remembers the 32-bit or 64-bit form of each NumPy array that a traced function closes over, by
the array's identity and whatever the precision is later. We sample in 64 bits, and users often in
32, so whoever traced the function second would get the other's form: an index fails with a dtype
error, and a float array loses digits. A view of an array is a new object, and copies no data.
"""

import copy
import sys
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

# Their functions and objects hold none of the user's data, and searching them would be slow.
LIBRARIES = {"ggdbayes", "jax", "jaxlib", "numpy", "numpyro", "pandas", "scipy", "sklearn"}
LIBRARIES |= sys.stdlib_module_names - {"__main__", "types"}
PLAIN = (str, bytes, int, float, type, type(None))


def with_own_arrays(function: Any) -> Any:
    """`function`, with a view in place of each array that it can reach.

    The search follows closures, globals, defaults, helper functions, partials, containers and
    attributes. Whatever leads to no array is shared, and nothing of the user's is changed.
    """
    call = function.__call__  # For an object, this is the method that holds the code.
    return _Viewer().view(call if isinstance(call, MethodType) else function)


def _names(code: CodeType) -> set[str]:
    """The global and attribute names that some code, or any code inside it, uses."""
    inner = (_names(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*inner)


def _in_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in LIBRARIES


class _Viewer:
    def __init__(self) -> None:
        # Each original is kept beside its stand-in, so that its id cannot be used again.
        self._seen: dict[int, tuple[Any, Any]] = {}

    def view(self, value: Any) -> Any:
        """The value itself, unless it leads to an array."""
        if isinstance(value, PLAIN):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, value  # Ends a cycle.
            self._seen[id(value)] = value, self._rebuilt(value)
        return self._seen[id(value)][1]

    def _changes(self, items: Any) -> dict[Any, Any]:
        """The stand-ins among (key, value) pairs."""
        return {key: new for key, old in items if (new := self.view(old)) is not old}

    def _rebuilt(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.view()
        if isinstance(value, pd.DataFrame | pd.Series | pd.Index | pd.Categorical):
            return value.copy()
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType):
            parts = self.view(value.__func__), self.view(value.__self__)
            same = parts[0] is value.__func__ and parts[1] is value.__self__
            return value if same else MethodType(*parts)
        if isinstance(value, partial):
            return partial(
                self.view(value.func), *self.view(value.args), **self.view(value.keywords)
            )
        if isinstance(value, dict):
            if not (changes := self._changes(value.items())):
                return value
            (twin := copy.copy(value)).update(changes)
            return twin
        if isinstance(value, list | tuple):
            if not (changes := self._changes(enumerate(value))):
                return value
            items = [changes.get(place, item) for place, item in enumerate(value)]
            return getattr(type(value), "_make", type(value))(items)
        return self._instance(value)

    def _instance(self, value: Any) -> Any:
        if isinstance(value, ModuleType) or _in_library(type(value).__module__):
            return value
        changes = self._changes(getattr(value, "__dict__", {}).items())
        twin = copy.copy(value) if changes else value
        for name, new in changes.items():
            object.__setattr__(twin, name, new)  # A dataclass may be frozen.
        return twin

    def _function(self, function: FunctionType) -> FunctionType:
        names, scope = _names(function.__code__), function.__globals__
        used = {} if _in_library(scope.get("__name__")) else {k: scope[k] for k in names & {*scope}}
        outer = self._changes(used.items())
        for name, module in used.items():  # As in ``data.site``, where data is the user's module.
            if isinstance(module, ModuleType) and not _in_library(module.__name__):
                members = vars(module)
                if changes := self._changes((k, members[k]) for k in names & {*members}):
                    outer[name] = ModuleType(module.__name__)
                    vars(outer[name]).update(members | changes)
        cells = function.__closure__ or ()
        filled = ((i, cell.cell_contents) for i, cell in enumerate(cells) if not _is_empty(cell))
        inner = self._changes(filled)
        defaults = self._changes(enumerate([function.__defaults__, function.__kwdefaults__]))
        if not (outer or inner or defaults):
            return function
        twin = FunctionType(
            function.__code__,
            scope | outer if outer else scope,
            function.__name__,
            defaults.get(0, function.__defaults__),
            tuple(CellType(inner[i]) if i in inner else cell for i, cell in enumerate(cells)),
        )
        twin.__kwdefaults__ = defaults.get(1, function.__kwdefaults__)
        vars(twin).update(vars(function))
        return twin


def _is_empty(cell: CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return True
    return False
