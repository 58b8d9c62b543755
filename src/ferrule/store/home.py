"""The home: the one folder where ferrule keeps a user's data."""

from __future__ import annotations

import os
from pathlib import Path

from ferrule.core.errors import ConfigError


def find_home(chosen: str | os.PathLike[str] | None = None) -> Path:
    if chosen := chosen or os.environ.get("FERRULE_HOME"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return platformdirs.user_data_path("ferrule", appauthor=False).resolve()


def sync_folder(folder: Path) -> None:
    """A new file survives a power cut only once its name does."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def prepare_home(home: Path) -> None:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(home.iterdir()):
            home.chmod(0o700)
    except OSError as error:
        raise ConfigError(
            f"cannot use {home} as ferrule's home: {error.strerror}. Set FERRULE_HOME to another folder."
        ) from None
