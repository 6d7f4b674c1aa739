"""The dashboard in Chromium, through real kubectl, against the sandbox."""

import re
import signal

import pytest
from playwright.sync_api import expect

from tests.support import objects
from tests.support.browser import chromium, go, names, overflows, start_dashboard, tab, tile
from tests.support.cluster import eventually, unique
from tests.support.team import Team
from visibility.sandbox.pods import EXIT_CODE

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def teams(product):
    """The first runs on 1 CPU of its own and 2 of the second's 3, and has two Jobs waiting."""
    root, leaf = unique("root"), unique("leaf")
    product.create(objects.cohort(leaf, parentName=root))
    borrower = Team(product, 1, cohortName=leaf)
    lender = Team(product, 3, flavor=borrower.flavor, cohortName=root)
    borrower.cohorts = root, leaf
    borrower.submit("holder", 3)
    eventually(borrower.running, ["holder"])
    borrower.submit("train-wide", 1, parallelism=2, completions=2, labels={"sweep": borrower.name})
    borrower.submit("train-huge", 9)
    lender.submit("train-theirs", 9)
    yield borrower, lender
    borrower.close()
    lender.close()


@pytest.fixture(scope="module")
def admin_url(product):
    name = unique("admin")
    role = "--clusterrole=queue-visibility-admin"
    product.kubectl("create", "clusterrolebinding", name, role, f"--user={name}")
    process, url = start_dashboard(product.sandbox, product.sandbox.kubeconfig_for(name))
    yield url
    process.stop()


def narrow_to(page, name):
    """Other tests may have left so many queues that there is a filter."""
    expect(page.locator(".leaf").first).to_be_visible()
    for box in page.get_by_label("Filter by queue").all():
        box.fill(name)


def test_an_admin_sees_cohorts_quota_and_who_waits_and_runs(browser, admin_url, teams):
    borrower, lender = teams
    with tab(browser, admin_url) as page:
        narrow_to(page, borrower.cohorts[0])
        root = page.get_by_role("listitem", name=f"Cohort {borrower.cohorts[0]}")
        leaf = root.get_by_role("listitem", name=f"Cohort {borrower.cohorts[1]}")
        expect(leaf.get_by_role("img", name="3 of 1 used, 2 borrowed")).to_be_visible()
        expect(root.get_by_role("img", name="0 of 3 used, 2 lent")).to_be_visible()
        expect(leaf).not_to_contain_text(lender.name)
        widths = [leaf.locator(f".bar .{p}").bounding_box()["width"] for p in ("used", "borrowed")]
        assert widths[1] == pytest.approx(2 * widths[0], abs=1)
        assert "token" not in page.url

        leaf.get_by_role("link", name=borrower.name).click()
        expect(names(page)).to_have_text(["train-wide", "train-huge"])
        expect(page.locator("a.row .size")).to_have_text(["2 CPU", "9 CPU"])
        expect(page.locator("a.row .state")).to_have_text(["Waiting for quota", "Exceeds quota"])
        expect(page.locator("a.row .age").first).to_have_text(re.compile(r"^\d+[sm]"))
        expect(page.locator("a.row .start").last).to_have_text("never")
        expect(tile(page, "Stuck")).to_have_text("1")

        page.get_by_role("link", name="Running").click()
        expect(names(page)).to_have_text(["holder"])
        second = page.context.new_page()
        second.goto(page.url)
        expect(names(second)).to_have_text(["holder"])


def test_a_researcher_finds_a_job_by_keyboard_and_sees_only_their_own(browser, product, teams):
    borrower, lender = teams
    process, url = start_dashboard(product.sandbox, product.user(borrower.name))
    with tab(browser, url, color_scheme="dark", viewport={"width": 375, "height": 700}) as page:
        expect(names(page)).to_have_text(["train-wide", "train-huge", "holder"])
        expect(page.get_by_role("img", name="2 borrowed")).to_be_visible()
        assert lender.name not in page.content()
        assert not overflows(page)

        page.keyboard.press("/")
        page.keyboard.type("TRAIN")
        expect(names(page)).to_have_text(["train-wide", "train-huge"])
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        expect(tile(page, "Place")).to_have_text("1st of 2")
        why = page.get_by_role("region", name="Why it waits")
        expect(why).to_contain_text(re.compile("Needs 2 CPU.*1 free now · 4 at most"))
        expect(page.locator(".remedies")).to_contain_text("resize job/train-wide")
        assert not overflows(page)

        go(page, f"#/{borrower.local_path}?tab=preview")
        for cpus, label, answer in (("1", "Starts", "Now"), ("3", "Place", "3rd of 3")):
            page.get_by_label("CPU per pod").fill(cpus)
            page.keyboard.press("Enter")
            expect(tile(page, label)).to_have_text(answer)
        assert not overflows(page)

        for address in (f"#/{borrower.cluster_path}", f"#/namespaces/{lender.name}"):
            go(page, address)
            expect(page.locator("h1")).to_have_text(address.split("/")[-1])
            expect(page.locator("main")).to_contain_text(re.compile("You may not see.*ask for"))

        page.keyboard.press("g")
        expect(names(page)).to_have_count(3)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        expect(page.get_by_role("alert")).to_contain_text(re.compile("Out of date.*has stopped"))
        expect(names(page)).to_have_count(3)
    assert "Traceback" not in process.output()


def test_an_admin_searches_every_namespace_by_name_or_label(browser, admin_url, teams):
    borrower, lender = teams
    with tab(browser, f"{admin_url}#/search?q=ain-their") as page:
        expect(page.get_by_role("searchbox")).to_have_value("ain-their")
        expect(page.locator("a.row .name")).to_contain_text([f"train-theirs{lender.name}/lq"])
        for text, found in (
            (f"sweep={borrower.name}", ["train-wide"]),
            (f"{borrower.name}/", ["train-wide", "train-huge", "holder"]),
            ("job/train-huge", ["train-huge"]),
        ):
            page.get_by_role("searchbox").fill(text)
            expect(names(page)).to_have_text(found)
        page.get_by_role("searchbox").fill("a=(")
        expect(page.locator("main")).to_contain_text("That cannot be asked")


def test_a_jobs_page_follows_it_from_waiting_to_its_end(browser, admin_url, team):
    team.product.create(objects.limit(namespace=team.name))
    team.submit("first", labels={"app": "batch"})
    eventually(team.running, ["first"])
    team.submit("second", labels={"app": "batch"})
    with tab(browser, f"{admin_url}#/namespaces/{team.name}/jobs/second") as page:
        expect(page.locator(".limits")).to_contain_text("1 of 1 running, 1 waiting")
        page.get_by_role("link", name="few").click()
        expect(names(page)).to_have_text(["second"])
        page.go_back()
        team.complete("first")
        expect(page.locator(".heading .badge")).to_have_text("Running")
        team.api.delete(team.job_path("second"))
        expect(page.locator("main")).to_contain_text("Deleted")
        go(page, f"#/namespaces/{team.name}/jobs/first")
        expect(page.locator(".heading .badge")).to_have_text("Succeeded")
        team.submit("fails", seconds=0, pod_annotations={EXIT_CODE: "3"}, backoffLimit=0)
        go(page, f"#/namespaces/{team.name}/jobs/fails")
        expect(page.locator(".heading .badge.bad")).to_have_text("Failed")
        expect(page.locator(".verdict")).to_contain_text("backoff limit")


def test_users_text_stays_text(browser, admin_url, team):
    workload = objects.workload("odd", 9, namespace=team.name)
    owner = {"apiVersion": "example.com/v1", "kind": "<b>", "name": MARKUP, "uid": "odd"}
    workload["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    team.product.create(workload)
    with tab(browser, f"{admin_url}#/{team.cluster_path}") as page:
        expect(names(page)).to_have_text([MARKUP])
        names(page).click()
        expect(page.locator("h1")).to_have_text(MARKUP)
        go(page, f"#/namespaces/{team.name}/jobs/a,b=c\\")
        expect(page.locator("main")).to_contain_text("It is in no queue")
        go(page, "#/clusterqueues/<img%20src=x>%2F..")
        expect(page.locator("main")).to_contain_text("There is no ClusterQueue <img src=x>/..")
        expect(page.locator("main img")).to_have_count(0)


def test_pods_that_find_no_node_are_not_called_running(browser, admin_url, make_team, settings):
    settings("placement: {enabled: true}")
    team = make_team(100)
    team.submit("vast", 100)
    with tab(browser, f"{admin_url}#/namespaces/{team.name}/jobs/vast") as page:
        expect(page.locator(".heading .badge")).to_have_text("Admitted")
        nodes = page.get_by_role("region", name="Nodes")
        expect(nodes).to_contain_text(re.compile("Does not fit.*1without room.*No room: cpu"))
        go(page, f"#/namespaces/{team.name}")
        expect(page.locator("a.row .state")).to_have_text("Pods unschedulable")
