"""The bundled manifests, against stand-ins that answer as each API is documented to."""

import asyncio
import base64
import email
import email.policy
import json
from urllib.parse import parse_qs

import pytest

from ferrule.core.errors import InvalidCall, OutcomeUnknown, ToolFailed
from tests.support.sites import Answer

GOOGLE = json.dumps({"client_id": "me", "client_secret": "client-secret", "refresh_token": "refresh-0"})
MAIL = {"to": ["a@x.test"], "subject": "Hi", "text": "Hello"}
REPO = {"owner": "o", "repo": "r"}
ROUTES = {
    "slack": """whoami POST /auth.test; list_channels GET /conversations.list;
        get_history GET /conversations.history?channel=s;
        get_thread GET /conversations.replies?channel=s&ts=s; search_messages GET /search.messages?query=s;
        list_users GET /users.list; get_user GET /users.info?user=s;
        find_user_by_email GET /users.lookupByEmail?email=s; post_message POST /chat.postMessage;
        update_message POST /chat.update; delete_message POST /chat.delete;
        add_reaction POST /reactions.add""",
    "clickup": """list_workspaces GET /team; list_spaces GET /team/s/space; list_folders GET /space/s/folder;
        list_lists GET /folder/s/list; list_folderless_lists GET /space/s/list; list_tasks GET /list/s/task;
        find_tasks GET /team/s/task; get_task GET /task/s; create_task POST /list/s/task; update_task PUT
        /task/s; delete_task DELETE /task/s; list_comments GET /task/s/comment; create_comment POST
        /task/s/comment""",
    "gmail": """get_profile GET /profile; list_messages GET /messages; get_message GET /messages/s; get_thread
        GET /threads/s; get_attachment GET /messages/s/attachments/s; list_labels GET /labels; send_message
        POST /messages/send; create_draft POST /drafts; send_draft POST /drafts/send; modify_labels POST
        /messages/s/modify; trash_message POST /messages/s/trash""",
    "github": """whoami GET /user; list_repos GET /user/repos; get_repo GET ~; get_file GET ~/contents/s;
        list_commits GET ~/commits; search_issues GET /search/issues?q=s; list_issues GET ~/issues; get_issue
        GET ~/issues/1; create_issue POST ~/issues; update_issue PATCH ~/issues/1; list_comments GET
        ~/issues/1/comments; create_comment POST ~/issues/1/comments; list_pull_requests GET ~/pulls;
        get_pull_request GET ~/pulls/1; list_pull_request_files GET ~/pulls/1/files; create_pull_request POST
        ~/pulls; merge_pull_request PUT ~/pulls/1/merge""".replace("~", "/repos/s/s"),
}


@pytest.mark.slow
@pytest.mark.parametrize("id", ROUTES)
async def test_every_operation_goes_to_its_route_and_only_reads_are_called_read(runtime, connect, site, id):
    call, site.routes["*"] = await connect(source=id), {"ok": True}
    found = []
    for each in await runtime.call("connectors.list", {"connector_id": id}):
        kinds = {name: str(each.params["properties"][name]["type"]) for name in each.params["required"]}
        await call(
            each.operation, **{n: {"integer": 1, "array": MAIL["to"]}.get(k, "s") for n, k in kinds.items()}
        )
        seen = site.seen[-1]
        found.append([each.operation, seen.method, seen.target.removeprefix("/api")])
        assert each.effect == ("read" if seen.method == "GET" or each.operation == "whoami" else "once")
        assert seen.headers["Authorization"] == ("the-secret" if id == "clickup" else "Bearer the-secret")
    assert found == [route.split() for route in ROUTES[id].split(";")]


@pytest.mark.parametrize(
    ("answer", "error", "said"),
    [
        (
            {"ok": False, "error": "missing_scope", "needed": "chat:write"},
            ToolFailed,
            "missing_scope.*chat:write",
        ),
        ({"ok": False, "error": "internal_error"}, OutcomeUnknown, "internal_error"),
        ("<h1>Maintenance</h1>", OutcomeUnknown, "without `ok`"),
    ],
)
async def test_slack_reports_failure_inside_a_200(connect, site, answer, error, said):
    call, site.routes["*"] = await connect(source="slack"), answer
    with pytest.raises(error, match=said):
        await call("post_message", channel="C1", text="é")
    (seen,) = site.seen
    assert seen.json == {"channel": "C1", "text": "é"}
    assert seen.headers["Content-Type"] == "application/json; charset=utf-8"


async def test_clickup_gets_its_lists_in_brackets_and_its_required_flag(connect, site):
    call, site.routes["*"] = await connect(source="clickup"), {}
    await call("list_tasks", list_id=9, statuses=["to do", "done"], subtasks=True)
    await call("create_comment", task_id="a", comment_text="Hi")
    assert site.seen[0].query == {"statuses[]": ["to do", "done"], "subtasks": ["true"]}
    assert site.seen[1].json == {"comment_text": "Hi", "notify_all": False}


async def test_github_gives_a_file_as_its_text(connect, site):
    raw = "application/vnd.github.raw+json"
    call, site.routes["*"] = await connect(source="github"), Answer('{"a":  1}', 200, {"Content-Type": raw})
    assert await call("get_file", **REPO, path="my docs/a.json") == '{"a":  1}'
    assert site.seen[0].path == "/api/repos/o/r/contents/my%20docs/a.json"
    assert site.seen[0].headers.get_all("Accept") == [raw]
    assert site.seen[0].headers["X-GitHub-Api-Version"] == "2022-11-28"
    with pytest.raises(InvalidCall):
        await call("get_file", **REPO, path="a/../../../../user")


def parsed(raw):
    return email.message_from_bytes(base64.urlsafe_b64decode(raw), policy=email.policy.default)


@pytest.mark.parametrize(
    "subject", ["Hi", "Grüße 🎉 " * 20 + "!", "=?utf-8?q?a=0D=0ABcc:_b@x.test?=", "x" * 2000], ids=len
)
async def test_gmail_is_sent_a_message_whose_headers_say_what_the_caller_did(connect, site, subject):
    call, site.routes["*"] = await connect(source="gmail"), {}
    more = {"subject": subject, "cc": ['"Zoë, Z" <z@x.test>'], "thread_id": "t", "in_reply_to": "<1@x.test>"}
    await call("create_draft", **MAIL | more)
    draft = site.seen[0].json["message"]
    message = parsed(draft["raw"])
    assert (message["Subject"], message["Bcc"], draft["threadId"]) == (subject, None, "t")
    assert [(each.display_name, each.addr_spec) for each in message["Cc"].addresses] == [
        ("Zoë, Z", "z@x.test")
    ]
    assert message["In-Reply-To"] == message["References"] == "<1@x.test>"
    assert message.get_content().strip() == "Hello"
    assert max(map(len, base64.urlsafe_b64decode(draft["raw"]).split(b"\r\n"))) < 998


async def test_no_text_adds_a_header_or_a_recipient_to_a_mail(connect, site):
    call = await connect(source="gmail")
    for bad in (
        {"subject": "a\r\nBcc: b@x.test"},
        {"to": ["a@x.test\nBcc: b@x.test"]},
        {"to": ["a@x.test, b@x.test"]},
        {"to": ["nobody"]},
        {"in_reply_to": "<1@x.test>\nBcc: b@x.test"},
    ):
        with pytest.raises(InvalidCall):
            await call("send_message", **MAIL | bad)
    assert site.seen == []


async def test_a_gmail_message_is_given_as_text(connect, site):
    text = {
        "mimeType": "text/plain",
        "headers": [{"name": "Content-Type", "value": "text/plain; charset=iso-8859-1"}],
        "body": {"data": base64.urlsafe_b64encode("café".encode("latin-1")).decode().rstrip("=")},
    }
    file = {"mimeType": "text/plain", "filename": "a.txt", "body": {"attachmentId": "9", "size": 3}}
    payload = {"headers": [{"name": "Message-Id", "value": "<1@x.test>"}], "parts": [{"parts": [text]}, file]}
    call, site.routes["*"] = await connect(source="gmail"), {"messages": [{"id": "1", "payload": payload}]}
    (message,) = (await call("get_thread", id="1"))["messages"]
    assert (message["text"], message["message_id"]) == ("café", "<1@x.test>")
    assert [each["attachmentId"] for each in message["attachments"]] == ["9"]


async def test_an_access_token_is_refreshed_once_and_again_when_it_is_refused(connect, site):
    grants = []

    def grant(seen):
        grants.append(parse_qs(seen.body.decode()))
        number = len(grants)
        return {"access_token": f"access-{number}", "expires_in": 3599, "refresh_token": f"refresh-{number}"}

    site.routes |= {"/token": grant, "*": lambda seen: {"echo": seen.headers["Authorization"]}}
    call = await connect(GOOGLE, source="gmail", token_url=f"{site.url}/token")
    assert (
        await asyncio.gather(call("get_profile"), call("list_labels")) == [{"echo": "Bearer " + "*" * 10}] * 2
    )
    assert grants == [
        {key: [value] for key, value in json.loads(GOOGLE).items()} | {"grant_type": ["refresh_token"]}
    ]
    site.routes["/api/messages/send"] = Answer({}, 401)
    with pytest.raises(ToolFailed, match="401"):
        await call("send_message", **MAIL)
    await call("get_profile")
    assert [each.path for each in site.seen[3:]] == ["/api/messages/send", "/token", "/api/profile"]
    assert (grants[1]["refresh_token"], site.seen[-1].headers["Authorization"]) == (
        ["refresh-1"],
        "Bearer access-2",
    )


async def test_a_refresh_that_fails_is_a_plain_failure_with_no_secret_in_it(connect, site):
    site.routes["/token"] = Answer(
        {"error": "invalid_grant", "error_description": "refresh-0 is revoked"}, 400
    )
    call = await connect(GOOGLE, source="gmail", token_url=f"{site.url}/token")
    with pytest.raises(ToolFailed, match=r"not sent.*invalid_grant \*+ is revoked"):
        await call("send_message", **MAIL)
    assert len(site.seen) == 1


async def test_gmails_utf_8_beats_a_stale_charset_and_a_nameless_attachment_is_listed(connect, site):
    text = {
        "mimeType": "text/plain",
        "headers": [{"name": "Content-Type", "value": "text/plain; charset=iso-2022-jp"}],
        "body": {"data": base64.urlsafe_b64encode("休暇".encode()).decode()},
    }
    long = {"mimeType": "text/html", "filename": "", "body": {"attachmentId": "7", "size": 900_000}}
    call, site.routes["*"] = await connect(source="gmail"), {"payload": {"parts": [text, long]}}
    message = await call("get_message", id="1")
    assert (message["text"], [each["attachmentId"] for each in message["attachments"]]) == ("休暇", ["7"])
