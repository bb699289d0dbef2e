"""A department owner changes the policy, in a real browser and on a real broker."""

from openpyxl import load_workbook
from playwright.sync_api import expect

from taxoroute.policy import Policy
from tests.console.desk import POLICY
from tests.console.drafting import publish_as, published
from tests.console.looks import assert_usable
from tests.router.samples import ids_on, policy_in_force, route, start_router
from tests.support.console import Console
from tests.support.messages import output

HOSTILE = '=1+<img src=x onerror="throw 1"'


def press(page, name):
    """By keyboard, whether it is a link or a button."""
    main = page.locator("main")
    named = {"name": name, "exact": True}
    main.get_by_role("link", **named).or_(main.get_by_role("button", **named)).first.press("Enter")


def type_in(page, text):
    first, *others = text.split("\t")
    page.keyboard.type(first)
    for part in others:
        page.keyboard.press("Tab")
        page.keyboard.type(part)


def open_form(page, node, action):
    press(page, node)
    expect(page.locator("#node-name")).to_contain_text(node)
    press(page, action)
    expect(page.locator("#node [autofocus]")).to_be_focused()


def says(page, text):
    expect(page.locator("#last")).to_contain_text(text)
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")


def test_the_tree_is_reorganised_published_and_rolled_back(system, open_page):
    console = Console(system, wait=False)
    system.wait_for(lambda: "listening" in console.log)
    page = open_page(console.link("first", "/policy"))
    expect(page.locator("main")).to_contain_text("There is no policy yet")
    assert_usable(page, "policy-none")
    system.install(POLICY, partitions=1)
    router = start_router(system)
    route(system, [output(f"t-{n}", leaf) for n, leaf in enumerate(["Printer", "Web", "OS", "OS"])])

    open_form(page, "Hardware", "Rename")
    page.keyboard.press("Control+a")
    type_in(page, "Wi-Fi\n")
    expect(page.get_by_role("alert")).to_contain_text("“Wi-Fi” still stands for “Network”")
    page.keyboard.press("Control+a")
    type_in(page, "Devices\n")
    says(page, "Rename “Hardware” to “Devices”.")
    open_form(page, "Network", "Split")
    type_in(page, f"VPN\n{HOSTILE}\t\n")
    says(page, f"Add “{HOSTILE}” in “Network”.")
    open_form(page, "Web", "Remove")
    press(page, "Remove")
    says(page, "Remove “Web”. Its tickets go to “Software”.")
    press(page, "Take back")
    says(page, "taken back")
    open_form(page, "Web", "Merge")
    type_in(page, "OS\tApps")
    assert_usable(page, "policy-merge")
    page.keyboard.press("Enter")
    says(page, "Merge “Web” into “OS”. Rename “OS” to “Apps”.")
    open_form(page, "Printer", "Move")
    type_in(page, "(the top\t\n")
    says(page, "Make “Printer” a department.")
    open_form(page, "Apps", "Change the threshold")
    page.keyboard.press("Control+a")
    type_in(page, "85\n")
    says(page, "Set the threshold of “Apps” to 85%.")
    assert_usable(page, "policy-tree")

    press(page, "Budget and audit")
    page.get_by_label("Routed tickets that may be wrong").fill("5")
    page.get_by_label("Devices").fill("1")
    page.keyboard.press("Enter")
    says(page, "Give “Devices” a budget of 1%.")
    assert_usable(page, "policy-limits")
    page.get_by_role("link", name="Your draft").press("Enter")
    expect(page.locator(".steps li")).to_have_count(6)
    assert_usable(page, "policy-draft")

    press(page, "Review and publish")
    expect(page.locator("#changes")).to_contain_text("“Hardware” is renamed “Devices”.")
    expect(page.locator("#moves")).to_contain_text("Of the last 4 tickets, 1 (25.0%) would go")
    assert "--" not in page.locator("main").inner_text()
    assert_usable(page, "policy-plan")
    assert len(published(system)) == 1
    page.get_by_label("The people who read these queues are ready").press("Space")
    page.get_by_label("Why, for the history").fill(HOSTILE)
    press(page, "Publish")
    says(page, "Published.")
    assert_usable(page, "policy-version")

    author, note, document = published(system)[-1]
    assert (author, note) == ("first", HOSTILE)
    assert document["taxonomy"]["edges"] == {
        "IT": ["Devices", "Software", "Printer"],
        "Devices": ["Network"],
        "Software": ["Apps"],
        "Network": ["VPN", HOSTILE],
    }
    assert document["budget"] == {"max_error": 0.05, "departments": {"Devices": 0.01}}
    system.wait_for(lambda: policy_in_force(router) == Policy(document).id)
    route(system, [output("old-name", "Web"), output("moved", "Printer")])
    route(system, [output("old-path", "Hardware > Network")])
    assert ids_on(system, "dept.printer") == ["moved"]
    assert ids_on(system, "dept.hardware") == ["old-path", "t-0"]
    assert [each["node"] for each in system.routed() if each["id"] == "old-name"] == ["Apps"]

    press(page, "Undo this change…")
    expect(page.locator("#changes")).to_contain_text("“Devices” is renamed “Hardware”.")
    press(page, "Go back to that version")
    says(page, "Published.")
    assert published(system)[-1] == ("first", f"rollback from {Policy(document).id}", POLICY)
    press(page, "History")
    expect(page.locator(".versions li")).to_have_count(3)
    expect(page.locator(".versions li").nth(1)).to_contain_text(HOSTILE)
    assert_usable(page, "policy-history")


def test_a_sheet_goes_out_and_comes_back_while_someone_else_publishes(system, open_page, tmp_path):
    system.install(POLICY | {"aliases": {}}, partitions=1)
    console = Console(system)
    page = open_page(console.link("first", "/policy/sheet"))
    assert_usable(page, "policy-sheet")
    with page.expect_download() as download:
        press(page, "Download for Excel")
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    workbook = load_workbook(file)
    rows = {row[2].value: row for row in workbook.active.iter_rows()}
    rows["Printer"][2].value, rows["OS"][3].value, rows["Web"][3].value = "Printers", "9", "70%"
    workbook.save(file)

    def upload():
        page.get_by_label("Excel workbook").set_input_files(file)
        press(page, "Check the sheet")

    upload()
    expect(page.get_by_role("alert")).to_contain_text("row 7: the threshold '9' is not a number")
    rows["OS"][3].value = 0.9
    workbook.save(file)
    upload()
    page.get_by_label("Hardware › Printer").select_option("Printers")
    press(page, "Show what it changes")
    expect(page.locator("#changes")).to_contain_text("“Printer” is renamed “Printers”.")
    expect(page.locator("#notes")).to_contain_text("7 read, 7 used, 0 dropped")
    assert_usable(page, "policy-sheet-check")
    press(page, "Add to draft")
    says(page, "Arrange the tree as in the spreadsheet.")

    press(page, "Review and publish")
    expect(page.locator("#moves")).to_contain_text("no recent tickets")
    theirs = POLICY | {"aliases": {}, "thresholds": {"default": 0.6, "Web": 0.8}}
    publish_as(system, "second", theirs, "fewer wrong web tickets")
    press(page, "Publish")
    says(page, "Nothing was published. Another change was published")
    expect(page.locator("#theirs")).to_contain_text("“Software › Web” rises from 60% to 80%")
    expect(page.locator("#yours s")).to_have_text("Set the threshold of “Web” to 70%.")
    assert_usable(page, "policy-behind")
    press(page, "Carry my draft over")
    says(page, "Carried over.")
    press(page, "Review and publish")
    press(page, "Publish")
    says(page, "Published.")
    document = published(system)[-1][2]
    assert document["thresholds"] == {"default": 0.6, "OS": 0.9, "Web": 0.8}
    assert document["aliases"]["Printer"] == "Printers"
