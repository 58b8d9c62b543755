import json

import pytest
from playwright.sync_api import expect

from tests.support.console import Tab
from tests.support.desks import HTML

pytestmark = pytest.mark.slow


def test_a_tool_is_found_and_called_from_a_form_that_keeps_what_was_typed(browser, desk):
    with Tab(browser, desk.served) as tab:
        page = tab.page
        page.get_by_role("link", name="Tools").click()
        page.get_by_role("searchbox").fill("send a parcel")
        expect(page.locator("tbody tr").first).to_contain_text("support.ship")
        page.get_by_role("link", name="support.ship").click()
        typed = {"street": "1 Mill Lane", "floor": "top", "items": "kettle\nlid", "pin": "9f3a77c1"}
        for label, text in (typed | {"weights": '{"kettle": 1.5}'}).items():
            page.get_by_label(label).fill(text)
        page.get_by_label("insured").select_option("true")
        page.get_by_role("button", name="Call").click()
        expect(page.get_by_role("alert")).to_contain_text("floor")
        expect(page.get_by_label("items")).to_have_value("kettle\nlid")
        page.get_by_label("floor").fill("3")
        page.get_by_role("button", name="Call").click()
        assert json.loads(page.locator("#outcome pre").inner_text()) == {
            "to": {"street": "1 Mill Lane", "floor": 3},
            "items": ["kettle", "lid"],
            "speed": "post",
            "insured": True,
            "weights": {"kettle": 1.5},
            "pin": 8,
        }
        tab.check("tool")
        page.get_by_role("link", name="Open the run").click()
        expect(page.locator("#result")).to_be_visible()
        assert "9f3a77c1" not in page.content()
    assert desk.ledger() == ["ship 1 Mill Lane"]


def test_a_tried_call_meets_policy_and_is_carried_on_once_it_is_approved(browser, desk):
    with Tab(browser, desk.served) as tab:
        tab.page.goto("/tools/support.refund")
        tab.page.get_by_label("order_id").fill("T-1")
        tab.page.get_by_label("amount").fill("75.10")
        tab.page.get_by_role("button", name="Call").click()
        tab.page.get_by_role("link", name="Decide").click()
        assert "refund T-1 75.10" not in desk.ledger()
        tab.page.get_by_role("button", name="Approve").click()
        expect(tab.page.get_by_text("Its run is completed")).to_be_visible()
    assert desk.ledger().count("refund T-1 75.10") == 1


def test_health_follows_the_latest_calls_and_html_is_text(browser, desk):
    for _ in range(3):
        desk.call("support.echo", text=HTML + "!")
    with Tab(browser, desk.served) as tab:
        page, row = tab.page, tab.page.locator("tr", has_text="support.echo")
        page.goto("/tools")
        expect(row).to_contain_text("failing")
        expect(row).to_contain_text("Say <img src=x onerror=alert(1)> back.")
        tab.check("tools-full")
        row.get_by_role("link").click()
        expect(page.locator(".callout")).to_contain_text(HTML)
        page.get_by_label("text text").fill(HTML)
        page.get_by_role("button", name="Call").click()
        expect(page.locator("#outcome pre")).to_have_text(HTML)
        expect(page.locator("main img, main script, #injected")).to_have_count(0)
        page.goto("/tools")
        expect(row).not_to_contain_text("failing")
        page.get_by_role("searchbox").fill("zzzqqq")
        expect(page.get_by_text("No tool matches")).to_be_visible()
        tab.check("tools-empty")


def test_a_destructive_tool_is_confirmed_even_when_its_form_is_sent_by_keyboard(browser, desk):
    with Tab(browser, desk.served) as tab:
        asked = []
        tab.page.on("dialog", lambda dialog: asked.append(dialog.message))
        tab.page.goto("/tools/files.delete")
        tab.page.get_by_label("file_id").fill("gone")
        tab.page.keyboard.press("Control+Enter")
        expect(tab.page.locator("#outcome pre")).to_contain_text("deleted")
        assert asked == ["files.delete is destructive. Call it?"]
