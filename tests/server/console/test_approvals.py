import pytest
from playwright.sync_api import expect

from tests.support.console import Tab
from tests.support.desks import HTML

pytestmark = pytest.mark.slow


def card(tab, asked):
    return tab.page.locator(f"#request-{asked['id'] if isinstance(asked, dict) else asked.id}")


def test_a_request_appears_live_with_what_led_to_it_and_approving_it_finishes_the_run(browser, desk):
    with Tab(browser, desk.served) as tab:
        expect(tab.page.get_by_text("Nothing waits for you")).to_be_visible()
        tab.check("approvals-empty")
        waits = desk.call("support.handle", order_id="A-1001")
        request = card(tab, waits["approvals"][0])
        for fact in ('"80.00"', "args.amount > 50", "token helpdesk", 'support.order(order_id="A-1001")'):
            expect(request).to_contain_text(fact)
        expect(tab.page).to_have_title("(1) Approvals · ferrule")
        assert desk.ledger() == []
        request.get_by_role("button", name="Approve").press("Enter")
        expect(tab.page.get_by_text("Approved support.refund.")).to_be_visible()
        desk.reaches(waits["run_id"], "completed")
        assert desk.ledger() == ["refund A-1001 80.00"]
        assert desk.served.admin("runs.show", id=waits["run_id"]).approvals[0].decided_by == "ada"


def test_a_reason_being_typed_survives_other_requests_coming_and_going(browser, desk):
    first, second = (desk.call("support.refund", order_id=id, amount=90)["approvals"][0] for id in "BC")
    with Tab(browser, desk.served) as tab:
        card(tab, second).get_by_role("button", name="Reject…").click()
        tab.page.keyboard.type("Ask for ")
        desk.served.admin("approvals.reject", id=first["id"])
        third = desk.call("support.refund", order_id="D", amount=90)["approvals"][0]
        expect(card(tab, third)).to_be_attached()
        expect(card(tab, first)).to_have_count(0)
        tab.page.keyboard.type("a photo")
        tab.check("approvals-reject")
        card(tab, second).get_by_role("button", name="Reject", exact=True).click()
        expect(card(tab, second)).to_have_count(0)
        assert "Ask for a photo" in desk.call("support.refund", order_id="C", amount=90)["error"]
        desk.served.admin("approvals.reject", id=third["id"])


def test_every_kind_of_request_is_answered_from_the_one_page(browser, desk):
    agents = desk.call("support.handle", order_id="A-1002")["approvals"][0]
    desk.begin("support.email", "mail", to="kim@example.com", body="Hello Kim,\nyour refund is on its way.")
    booked = desk.begin("support.book", "book")
    options = ["Replace it", 'Refund "in full"']
    chosen = desk.call("hitl.request_approval", prompt="The kettle came dented. What now?", options=options)
    doubt, question = desk.waiting("mail"), desk.waiting("book")
    with Tab(browser, desk.served) as tab:
        tab.check("approvals-full")
        card(tab, question).get_by_label("day").select_option("Friday")
        card(tab, question).get_by_label("parcels").fill("two")
        card(tab, question).get_by_role("button", name="Answer").click()
        expect(card(tab, question).get_by_role("alert")).to_contain_text("parcels")
        card(tab, question).get_by_label("parcels").fill("2")
        card(tab, question).get_by_role("button", name="Answer").click()
        expect(tab.page.get_by_text("Answered support.book.")).to_be_visible()
        assert booked.result(30) == {"action": "accept", "day": "Friday", "parcels": 2}

        card(tab, chosen["approvals"][0]).get_by_role("button", name=options[1]).click()
        expect(tab.page.get_by_text("Approved hitl.request_approval.")).to_be_visible()
        assert (
            desk.served.admin("approvals.show", id=chosen["approvals"][0]["id"]).approval.choice == options[1]
        )

        card(tab, doubt).get_by_role("button", name="It took effect…").click()
        tab.page.keyboard.type("sent")
        card(tab, doubt).get_by_role("button", name="Record as done").click()
        expect(card(tab, doubt).get_by_role("alert")).to_contain_text("not valid JSON")
        expect(card(tab, doubt).get_by_label("Its result")).to_have_value("sent")
        card(tab, doubt).get_by_label("Its result").fill('"sent"')
        tab.page.keyboard.press("Control+Enter")
        expect(tab.page.get_by_text("Resolved as done")).to_be_visible()
        assert desk.reaches("mail", "completed").result == "sent"
        assert desk.ledger().count("email kim@example.com") == 1

        card(tab, agents).get_by_role("button", name="Always allow…").click()
        card(tab, agents).get_by_role("button", name="Always allow", exact=True).click()
        expect(tab.page.get_by_text("Nothing waits for you")).to_be_visible()
        assert desk.call("support.refund", order_id="E", amount=99) == {"result": "$99"}
        tab.page.get_by_role("link", name="Always allowed").click()
        tab.check("approvals-standing")
        tab.page.get_by_role("button", name="Revoke").click()
        expect(tab.page.get_by_text("Every agent still asks")).to_be_visible()


def test_the_link_that_a_caller_is_given_shows_html_as_text_and_follows_a_decision_made_elsewhere(
    browser, desk
):
    waits = desk.call("support.echo", text=HTML + "\u202egnp.exe", ask=True)
    with Tab(browser, desk.served) as tab:
        tab.page.goto(waits["url"])
        expect(tab.page.locator(".ask-arguments")).to_contain_text("<script>alert(2)</script>")
        expect(tab.page.locator(".ask-arguments")).to_contain_text("\\u202egnp.exe")
        desk.served.admin("approvals.reject", id=waits["approvals"][0]["id"], reason=HTML, by="grace")
        expect(tab.page.get_by_text(f"Rejected by grace: “{HTML}”")).to_be_visible()
        expect(tab.page.locator("main img, main script, #injected")).to_have_count(0)
        tab.check("approvals-decided")
