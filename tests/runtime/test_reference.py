"""The reference pages name every setting, variable and admin operation that the source has."""

import re
from dataclasses import fields
from pathlib import Path

import ferrule
from ferrule.cluster import settings as temporal
from ferrule.gate.options import Limits
from ferrule.gate.rules import Rule
from ferrule.models.prices import Price
from ferrule.retrieval import settings as search
from ferrule.runtime import project_file, server_settings
from ferrule.runtime.admin import admin_operations
from ferrule.runtime.agent_settings import DelegationSettings, SandboxSettings
from ferrule.services import SERVICES
from ferrule.services.settings import service_class

DOCS = Path(__file__).parents[2] / "docs"
# A variable is known by how it is read, or by its family: many are read through a constant or in a loop.
READ = re.compile(r"""(?:environ\.get|getenv|\bvariable)\(\s*"(\w+)"|environ\["(\w+)"\](?! =)""")
FAMILY = re.compile(r'"((?:FERRULE|NOVAOS|AWS|OTEL|ANTHROPIC|OPENAI)_\w*[A-Z0-9])"')


def rows_of(page):
    """Each table row's first name, and the names in its second cell."""
    rows = re.findall(r"^\| `([^`]+)` \|([^|]*)\|", (DOCS / page).read_text(), re.M)
    return {first: set(re.findall(r"`([^`]+)`", second)) for first, second in rows}


def test_every_key_of_the_settings_file_is_in_the_reference_and_no_other():
    tables = {
        "[[policy]]": Rule,
        "[limits]": Limits,
        '[prices."MODEL"]': Price,
        "[sandbox]": SandboxSettings,
        "[delegation]": DelegationSettings,
    }
    keys = {table: {each.name for each in fields(kind)} for table, kind in tables.items()}
    keys |= {"[search]": set(search.KEYS), "[server]": set(server_settings.KEYS), "[services]": {"enabled"}}
    for name in SERVICES:
        if own := set(service_class(name).settings_type.model_fields):
            keys[f"[services.{name}]"] = own
    rows = rows_of("configuration.md")
    assert rows.pop("[model_options]") >= project_file.OPTION_TYPES.keys()
    assert {table: named for table, named in rows.items() if table.startswith("[")} == keys
    assert {re.match(r"\W*(\w+)", name)[1] for name in rows} | {"model_options"} >= set(project_file.KEYS)


def test_every_variable_that_the_source_reads_is_in_the_reference():
    read = {temporal.PREFIX + name for name in temporal.NAMES}
    for path in Path(ferrule.__file__).parent.rglob("*.py"):
        text = path.read_text()
        read |= {"".join(found) for found in READ.findall(text)} | set(FAMILY.findall(text))
    assert {"FERRULE_HOME", "CODEX_HOME", "MEMORY_SERVICE_URL", "AWS_REGION"} <= read
    assert read - set(re.findall(r"`(\w+)`", (DOCS / "configuration.md").read_text())) == set()


async def test_every_admin_operation_is_in_the_reference_and_no_other(runtime):
    listed = {f"admin.{area}.{name}" for area, names in rows_of("admin.md").items() for name in names}
    assert listed == {each.name for each in admin_operations(runtime.gate)}
