"""For mkdocstrings: a module's page shows the names in its `__all__`, and not those it imports."""

from typing import Any

import griffe


class OnlyExports(griffe.Extension):
    def on_module_members(self, *, mod: griffe.Module, **_: Any) -> None:
        if mod.exports is None:
            return
        for name in set(mod.members) - set(mod.exports):
            mod.del_member(name)
