import shutil
import sys
from pathlib import Path

from tests.support.kernels import write_plugin, write_tool

HEAD = "from ferrule import *\n"


def test_what_new_writes_can_be_called_and_is_never_overwritten(cli):
    assert cli.json("new", "tool", "my-service")["operation"] == "my_service.greet"
    operation = cli.json("new", "plugin", "shop", "CreateOrder")["operation"]
    assert cli.json("call", "my_service.greet", "--args", '{"who": "you"}')["data"] == "Hello, you!"
    assert "greeted world" in cli("call", operation).err
    assert "exists already" in cli("new", "tool", "my_service", status=2).err
    assert "starts with a letter" in cli("new", "tool", "../up", status=2).err


def test_doctor_names_a_tool_that_imports_another_a_duplicate_and_a_misspelt_parameter(cli, tmp_path):
    write_tool(tmp_path, "mail", head=HEAD)
    write_tool(tmp_path, "mail", folder="post", head=HEAD + "from ..mail import mail_tool\n")
    write_plugin(tmp_path, "d", "P", "def __init__(self, db, eventbus, spare=None): pass", head=HEAD)
    assert [each["detail"] for each in cli.json("doctor", status=1) if each["name"] == "kernel"] == [
        "two tools are named mail: tools/mail/mail_tool.py and tools/post/post_tool.py",
        "tools/post/post_tool.py:2: the tool post imports the tool mail",
        "d.P (domains/d/plugins/p_plugin.py) takes eventbus, and no tool has that name; "
        "did you mean event_bus?",
    ]


def test_the_example_signs_a_user_up_and_welcomes_them(cli, tmp_path):
    left = shutil.ignore_patterns("database.db*", "outbox")
    shutil.copytree(Path(__file__).parents[2] / "examples/kernel", tmp_path, ignore=left, dirs_exist_ok=True)
    assert "READY  welcome.Greeter" in cli.finish(cli.start("main.py", program=sys.executable)).out
    cli("call", "users.Accounts.sign_up", "--args", '{"name": "A", "email": "a@example.com"}')
    assert cli.json("call", "mailer.recipients")["data"][0] == "a@example.com"
    cli("call", "users.Accounts.remove", "--args", '{"user_id": 1}', status=3)
