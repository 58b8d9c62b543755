"""What a service is: a kernel tool that starts on first use and acts for its caller's tenant."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from ferrule.core.errors import ConfigError
from ferrule.core.principal import Principal
from ferrule.gate.ambient import current_call
from ferrule.kernel.base import BaseTool
from ferrule.services import credentials

if TYPE_CHECKING:
    from ferrule.gate.gate import Gate
    from ferrule.store.database import Database


class NotSetUp(ConfigError):
    """A service lacks a setting or a credential, which the message names. Nothing was done."""


class ServiceSettings(BaseModel):
    """The table `[services.NAME]`, or one inside it. Each of a service's own fields has a default."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @property
    def starts_unasked(self) -> bool:
        """Whether the service has work of its own, and so starts with the runtime."""
        return False


S = TypeVar("S", bound=ServiceSettings)


class Service(BaseTool, Generic[S]):
    __ferrule_hidden__ = BaseTool.__ferrule_hidden__ | {"settings_type", "one_loop"}
    name: ClassVar[str]
    settings_type: ClassVar[type[ServiceSettings]] = ServiceSettings
    one_loop: ClassVar[bool] = False
    """Whether its async methods run on the background loop, since it keeps connections or tasks."""

    def __init__(self, gate: Gate, settings: S) -> None:
        """Listing the catalog builds every service, so this opens nothing."""
        self._gate, self._settings = gate, settings

    def setup(self) -> None:
        """Runs on the first caller's thread. If it raises, that call fails and the next tries again."""

    async def shutdown(self) -> None:
        """Runs on the background loop, if the service was started."""

    def get_interface_description(self) -> str:
        return inspect.cleandoc(self.__doc__ or "")

    @property
    def _caller(self) -> Principal:
        return current_call().principal

    @property
    def _run_id(self) -> str:
        """Empty for a plugin's call outside any run."""
        return current_call().run_id

    @property
    def _scope_of_run(self) -> str:
        """Names the run that state belongs to. A separate process's calls share their run token's."""
        return self._caller.run or self._run_id

    @property
    def _database(self) -> Database:
        return self._gate.journal.db

    def _credential(self, name: str) -> str:
        """The caller's tenant's. From now on it is masked in errors and logs."""
        if (value := credentials.read(self._gate.journal, self._caller.tenant, name)) is None:
            raise NotSetUp(
                f"{self.name} is not set up: the credential {name} is missing. "
                f"Store it with: ferrule credentials set {name}"
            )
        return value

    def _not_set_up(self, setting: str, advice: str = "") -> NotSetUp:
        """`advice` says what to write there."""
        where = f"set {setting} under [services.{self.name}] in ferrule.toml"
        return NotSetUp(f"{self.name} is not set up: {where}{f', {advice}' if advice else ''}")


AnyService = Service[Any]
