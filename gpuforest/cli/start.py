"""Starting up, which is most of the time that a small table takes."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# scikit-learn imports these with itself, and no command uses them. They take twice its own time.
_UNUSED = ("pandas", "scipy.stats")


class _PutOff(ModuleType):
    """Stands in for a module, and imports it if it is ever used."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def import_sklearn() -> None:
    """`importlib.util.LazyLoader` cannot do this, as an import statement sets its modules off."""
    stand_ins = {name: _PutOff(name) for name in _UNUSED if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        import_module("sklearn.base")
    finally:
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
