"""With no policy, the console proposes one from the outputs, and publishes it as a shadow run."""

import json
import random
from io import BytesIO

from openpyxl import load_workbook
from playwright.sync_api import expect

from taxoroute.console.pages import create_app
from taxoroute.console.settings import ConsoleSettings
from taxoroute.console.workspace import Workspace
from taxoroute.kafka.cluster import Cluster
from taxoroute.settings import Settings
from tests.console.desk import POLICY
from tests.console.drafting import Form, publish_as, published
from tests.console.looks import assert_usable
from tests.support.console import Console, words
from tests.support.ports import free_port

CLASSES = ["Card lost", "Card fee", "Parcel late", "Parcel <b>broken", "Login reset", "Login lock"]


def outputs(count=240):
    """Bare vectors in which each class shares with its neighbour. Two fields could be the id."""
    chance = random.Random(1)
    for number in range(count):
        top, scores = number % 6, [0.01] * 6
        scores[top] = round(chance.uniform(0.75, 0.9), 3)
        scores[top ^ 1] = round(0.96 - scores[top], 3)
        fields = {"subject": "Please help", "note": "private words"}
        yield {"case": f"c-{number}", "mail": f"private-{number}@a.example", "p": scores, **fields}


def console_without_a_policy(system, **settings):
    console = Console(system, wait=False, **settings)
    system.wait_for(lambda: "waiting for a policy" in console.log and console.healthy())
    return console


def named_outputs(system):
    system.create_topic("model-outputs")
    named = (
        {"id": each["case"], "probabilities": dict(zip(CLASSES, each["p"], strict=True))}
        for each in outputs(30)
    )
    system.produce("model-outputs", [*named, {"id": "c-x", "probabilities": "private words"}])


def test_a_publisher_goes_from_bare_vectors_to_a_shadow_run(system, open_page):
    system.create_topic("model-outputs")
    system.produce("model-outputs", outputs())
    page = open_page(console_without_a_policy(system, console_fields="Subject=/subject").link())
    main = page.locator("main")

    def press(name):
        main.get_by_role("button", name=name, exact=True).click()

    page.get_by_role("link", name="Start with the first policy").click()
    press("Propose a policy")
    expect(main).to_contain_text("6 classes without names")
    names = page.get_by_label("The classes in the model's order")
    names.fill("\n".join([*CLASSES[:5], CLASSES[0]]))
    press("Continue")
    expect(page.get_by_role("alert")).to_contain_text("line 6: 'Card lost' is on line 1 too")
    names.fill("\n".join(CLASSES))
    assert_usable(page, "first-classes")
    press("Continue")

    expect(main.get_by_role("radio")).to_have_count(2)
    assert "private" not in page.content()
    assert_usable(page, "first-question")
    page.get_by_label("id: /case").check()
    press("Continue")
    expect(main).to_contain_text("2 departments, proposed")
    page.get_by_label("Number of departments").fill("3")
    press("Propose again")
    pairs = [", ".join(CLASSES[at : at + 2]) for at in (0, 2, 4)]
    expect(page.locator("#departments dd")).to_have_text(pairs)
    expect(page.locator("#example")).to_contain_text("Please help")
    expect(page.locator("#example .path")).to_contain_text("Card lost")
    assert "private" not in page.content()
    assert_usable(page, "first-proposal")

    proposed = page.locator("#departments dt").first.inner_text()
    with page.expect_download() as download:
        press("download the sheet")
    book, file = (
        load_workbook(BytesIO(download.value.path().read_bytes())),
        system.folder / "a.xlsx",
    )
    for cell in (cell for row in book.active for cell in row if cell.value == proposed):
        cell.value = "Payments"
    book.save(file)
    page.get_by_label("Excel workbook").set_input_files(file)
    press("Use the sheet")
    expect(main).to_contain_text("3 departments, from your sheet")
    assert system.topic("config") not in system.topics()

    press("Publish")
    expect(main).to_contain_text("What to do next")
    assert_usable(page, "first-next-steps")
    [(author, _, document)] = published(system)
    assert (author, document["shadow"]) == ("first", True)
    assert document["input"] == {"id": "/case", "scores": "/p", "classes": CLASSES}
    assert document["taxonomy"]["edges"]["Payments"] == CLASSES[:2]
    assert system.topic("dept.payments") in system.destinations()


def test_a_policy_that_appears_meanwhile_stays(system):
    visitor = console_without_a_policy(system).visitor()
    assert "since there is no topic" in words(visitor.post("/policy/first"))
    named_outputs(system)
    proposal = visitor.post("/policy/first")
    assert "One ticket c-0" in words(proposal)
    assert "1 message could not be routed" in words(proposal)
    form = Form(visitor, proposal, "/policy/first/publish")
    live = json.loads(form.fields["document"][0]) | {"shadow": False}
    assert form.send(document=json.dumps(live)).status_code == 400

    system.create_topic("config")
    publish_as(system, "second", POLICY)
    for answer in (form.send(), visitor.post("/policy/first")):
        assert "Your first policy was not published" in words(answer)
    assert published(system) == [("second", "", POLICY)]
    assert system.destinations() == []


def test_no_reason_quotes_a_hidden_field_and_a_form_sent_twice_publishes_once(system):
    system.create_topic("model-outputs")
    visitor = console_without_a_policy(system, console_fields="/subject").visitor()
    assert "since nothing is on" in words(visitor.post("/policy/first"))
    system.produce("model-outputs", [{"id": "c-y", "note": "private words"}])
    refusal = visitor.post("/policy/first")
    assert "cannot work out how to read" in words(refusal)

    system.delete_topic("model-outputs")
    named_outputs(system)
    proposal = visitor.post("/policy/first")
    assert "1 message could not be routed" in words(proposal)
    assert "private" not in refusal.text + proposal.text
    form = Form(visitor, proposal, "/policy/first/publish")
    for _ in range(2):
        assert "What to do next" in words(form.send())
    assert len(published(system)) == 1


def test_someone_who_may_not_publish_is_told_who_can(system):
    environ = system.environment(
        state_dir=system.folder,
        console_url="http://localhost",
        console_oidc_issuer=f"http://127.0.0.1:{free_port()}",
        console_oidc_client_id="console",
        console_roles="{leads: publisher, support: reviewer}",
    )
    settings = Settings.load({}, (), environ)
    with Workspace(Cluster(settings), ConsoleSettings.load(settings, {}, environ)) as workspace:
        client = create_app(workspace, "", b"key").test_client()
        with client.session_transaction() as session:
            session.update(id="a", name="a", groups=["support"], until=2**40, form_token="t")
        system.wait_for(lambda: "There is no policy yet" in words(client.get("/policy")))
        told = words(client.get("/policy"))
        assert "Ask someone in leads, or whoever runs taxoroute" in told
        assert "Propose a policy" not in told
        assert client.post("/policy/first", data={"form_token": "t"}).status_code == 403
