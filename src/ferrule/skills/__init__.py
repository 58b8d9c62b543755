"""Skills: guides with optional helpers. Names are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ferrule.skills.library.library import Installed, Library
    from ferrule.skills.scanning import Problem, Scan, scan_folder
    from ferrule.skills.skill_file import SkillFile, read_skill

__all__ = ["Installed", "Library", "Problem", "Scan", "SkillFile", "read_skill", "scan_folder"]

_MODULE_OF = {
    **dict.fromkeys(("Installed", "Library"), "library.library"),
    **dict.fromkeys(("Problem", "Scan", "scan_folder"), "scanning"),
    **dict.fromkeys(("SkillFile", "read_skill"), "skill_file"),
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
