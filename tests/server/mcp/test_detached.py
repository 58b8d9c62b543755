import pytest

from tests.support.mcp_front import STATELESS, TASKS, text_of

ADA = {"action": "accept", "content": {"name": "Ada"}}


def greeting(visit):
    return {"name": "desk_greet", "arguments": {"visit": visit}}


def answering(params, asked, answer=ADA):
    responses = dict.fromkeys(asked["inputRequests"], answer)
    return params | {"requestState": asked["requestState"], "inputResponses": responses}


def task_once(client, desk, id, condition):
    return desk.until(lambda: condition(task := client.result("tasks/get", {"taskId": id})) and task)


def test_a_question_to_a_stateless_client_repeats_nothing_that_came_before_it(connect, desk):
    client, params = connect(STATELESS, elicitation={}), greeting("first")
    asked = client.result("tools/call", params)
    unfit = answering(params, asked, {"action": "accept", "content": {"name": 7}})
    assert "name" in client.send("tools/call", unfit)["error"]["message"]
    for _ in range(2):
        assert text_of(client.result("tools/call", answering(params, asked))) == "accept Ada"
    assert desk.noted("greet first") == 1


def test_a_request_state_is_good_for_no_other_token_or_call(connect):
    client, other = connect(STATELESS, elicitation={}), connect(STATELESS, elicitation={})
    asked = client.result("tools/call", greeting("mine"))
    assert "unknown" in other.send("tools/call", answering(greeting("mine"), asked))["error"]["message"]
    assert "another" in client.send("tools/call", answering(greeting("else"), asked))["error"]["message"]
    declined = answering(greeting("mine"), asked, {"action": "decline"})
    assert text_of(client.result("tools/call", declined)) == "decline None"


def test_a_question_goes_to_the_inbox_if_the_client_shows_no_forms(connect, served, desk):
    client = connect()
    [question] = client.result("tools/call", greeting("inbox"))["_meta"]["ferrule/waiting"]["approvals"]
    assert question["command"] == f"ferrule answer {question['id']}"
    served.admin("approvals.answer", id=question["id"], answer={"name": "Bo"})
    assert text_of(client.result("tools/call", greeting("inbox"))) == "accept Bo"
    assert desk.noted("greet inbox") == 1


def test_a_tool_that_needs_the_clients_model_says_so(connect):
    assert "offers sampling" in text_of(connect().call("desk_summarise"))
    error = connect(STATELESS).send("tools/call", {"name": "desk_summarise"})["error"]
    assert error["data"] == {"requiredCapabilities": {"sampling": {}}}


@pytest.fixture
def waiting_task(connect, desk, revision):
    """Gives a client, its task, and the approval that the task waits for."""

    def start(order):
        client = connect(revision, **(TASKS if revision == STATELESS else {"tasks": {}}))
        params = {"name": "desk_refund", "arguments": {"order": f"{order} {revision}", "amount": 80}}
        created = client.result("tools/call", params | ({} if revision == STATELESS else {"task": {}}))
        id = created.get("task", created)["taskId"]
        task = task_once(client, desk, id, lambda task: "statusMessage" in task)
        assert task["status"] == "working"
        return client, id, task["statusMessage"].split("ferrule approve ")[1].rstrip("`.")

    return start


def test_a_call_that_waits_is_a_task_for_a_client_that_has_them(
    waiting_task, connect, served, desk, revision
):
    client, id, approval = waiting_task("task")
    assert "error" in connect(revision, **TASKS).send("tasks/get", {"taskId": id})
    served.admin("approvals.approve", id=approval)
    task = task_once(client, desk, id, lambda task: task["status"] == "completed")
    result = task["result"] if revision == STATELESS else client.result("tasks/result", {"taskId": id})
    assert result["structuredContent"]["amount"] == "80" and desk.noted(f"refund task {revision}") == 1


def test_cancelling_a_task_withdraws_its_approval(waiting_task, served):
    client, id, approval = waiting_task("dropped")
    client.result("tasks/cancel", {"taskId": id})
    assert client.result("tasks/get", {"taskId": id})["status"] == "cancelled"
    assert approval not in [each.id for each in served.admin("approvals.list")]


def test_a_failed_task_says_why(connect, desk):
    client = connect(tasks={})
    id = client.result("tools/call", {"name": "desk_echo", "task": {}})["task"]["taskId"]
    assert "text" in task_once(client, desk, id, lambda task: task["status"] == "failed")["statusMessage"]
