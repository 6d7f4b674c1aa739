"""What the page says of the real API's answers, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard import scenes
from tests.dashboard.scenes import live, waiting
from tests.support import objects
from tests.support.browser import chromium, go, names, overflows, tab, tile
from tests.support.served_page import page_of
from tests.support.world import World
from visibility.model.names import Mode

NAMESPACE, CLUSTER_QUEUE = "#/namespaces/ns", "#/clusterqueues/cq"
LOCAL_QUEUE = f"{NAMESPACE}/localqueues/lq"
EVERY_PAGE = ("#/", NAMESPACE, CLUSTER_QUEUE, LOCAL_QUEUE)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def full_queue(count=3, **spec):
    world = live(World.with_queue(1, **spec))
    world.submit(objects.job("holder"), *waiting(count))
    return world


def main(page):
    return page.locator("main")


def assert_reachable(page, addresses, state, expected, note=""):
    for address in addresses:
        go(page, address)
        expect(page.locator("h1")).not_to_contain_text("Jobs:")
        expect(tile(page, state)).to_have_text(str(len(expected)))
        expect(page.locator(".tiles")).to_contain_text(note)
        expect(main(page)).not_to_contain_text("Nothing is waiting")
        tile(page, state).get_by_role("link").click()
        expect(page.locator("h1")).to_have_text(f"Jobs: {state.lower()}")
        expect(names(page)).to_have_text(expected)


def test_jobs_in_a_queue_with_a_missing_flavor_are_stuck(browser):
    world = live(World.with_queue(1, flavor="missing"))
    world.submit(*waiting(3))
    with page_of(browser, world) as page:
        expect(page.get_by_role("region", name="Needs attention")).to_contain_text("missing")
        assert_reachable(page, EVERY_PAGE, "Stuck", ["job-0", "job-1", "job-2"])


def test_all_behind_a_head_that_can_never_fit_are_stuck(browser):
    world = live(World.with_queue(1, queueingStrategy="StrictFIFO"))
    world.submit(objects.job("huge", 9), *waiting(3))
    with page_of(browser, world) as page:
        assert_reachable(page, EVERY_PAGE, "Stuck", ["huge", "job-0", "job-1", "job-2"])
        names(page).last.click()
        expect(tile(page, "Starts")).to_have_text("Stuck")


def test_a_held_queues_jobs_are_counted_and_the_queue_is_named(browser):
    world, held = full_queue(), ["job-0", "job-1", "job-2"]
    world.patch("LocalQueue", "ns/lq", {"spec": {"stopPolicy": "Hold"}})
    with page_of(browser, world) as page:
        assert_reachable(page, EVERY_PAGE, "Held", held, "by LocalQueue ns/lq")
        for address in (CLUSTER_QUEUE, LOCAL_QUEUE):
            go(page, address)
            expect(page.get_by_role("region", name="no place in line")).to_be_visible()
            expect(names(page)).to_have_text(held)


@pytest.mark.parametrize(
    ("kind", "name", "address"),
    [("LocalQueue", "ns/lq", LOCAL_QUEUE), ("ClusterQueue", "cq", CLUSTER_QUEUE)],
)
def test_the_jobs_of_a_deleted_queue_are_stuck_and_listed(browser, kind, name, address):
    world, left = full_queue(), ["job-0", "job-1", "job-2"]
    with page_of(browser, world, address) as page:
        expect(names(page)).to_have_text(left)
        page.change(lambda: world.delete(kind, name))
        expect(main(page)).to_contain_text(f"There is no {kind} {name.removeprefix('ns/')}")
        expect(names(page)).to_have_text(left)
        expect(main(page)).not_to_contain_text(re.compile("held|summaries", re.IGNORECASE))
        assert_reachable(page, ("#/", NAMESPACE), "Stuck", left)
        go(page, "#/")
        page.get_by_role("link", name="Jobs with no ClusterQueue").click()
        expect(names(page).first).to_have_text("job-0")


def test_a_limit_of_zero_says_never_whom_it_covers_and_what_to_do(browser):
    world = live(World.with_queue())
    world.create(objects.limit(max_running=0))
    world.submit(objects.job("limited", labels={"app": "batch"}))
    with page_of(browser, world, f"{NAMESPACE}/jobs/limited") as page:
        expect(tile(page, "Starts")).to_have_text("Never")
        expect(page.locator(".limits")).to_contain_text("covers app=batch")
        expect(page.locator(".limits")).to_contain_text("Raise spec.maxRunning")
        page.get_by_role("link", name="few").click()
        expect(page.locator("a.row .start")).to_have_text("never")


def test_close_figures_a_cohorts_quota_and_two_vendors_are_told_apart(browser):
    own = {"default": {"memory": "1Ti", "nvidia.com/gpu": 8, "amd.com/gpu": 4}}
    world = live(World.with_queue(quotas=own, cohortName="lab"))
    world.create(objects.cohort("lab", {"default": {"memory": "100Gi"}}))
    template = objects.pod_template(requests={"memory": "1064Gi"})
    world.submit(objects.job("large", template=template))
    with page_of(browser, world) as page:
        figures = page.locator(".leaf .quota-text")
        expect(figures).to_have_text(["Memory1.04Ti / 1Ti", "Nvidia GPU0 / 8", "Amd GPU0 / 4"])
        expect(page.get_by_title("Exactly 1064Gi of 1Ti")).to_be_visible()
        expect(page.get_by_title("The cohort's own quota")).to_contain_text("40Gi / 100Gi")


@pytest.mark.parametrize("in_place", [False, True])
def test_resize_is_offered_only_where_it_works(browser, in_place):
    world = live(World.with_queue(2))
    world.store.mutable_job_resources = in_place
    world.submit(objects.job("large", 3))
    with page_of(browser, world, f"{NAMESPACE}/jobs/large") as page:
        remedies = page.locator(".remedies")
        expect(remedies).to_contain_text("It would start now with 2 cpu per pod")
        assert ("--to-fit" in remedies.inner_text()) == in_place
        assert ("if it is submitted again" in remedies.inner_text()) != in_place


def test_a_namespace_and_a_search_give_queue_order_the_total_and_the_rest(browser):
    world, labels = full_queue(0), {"sweep": "lr"}
    world.submit(*waiting(299, labels=labels))
    world.create(objects.priority_class("high", 9))
    urgent = labels | {"kueue.x-k8s.io/priority-class": "high"}
    world.submit(objects.job("z-first", labels=urgent))
    with page_of(browser, world) as page:
        for address, total in ((NAMESPACE, 301), ("#/search?q=sweep%3Dlr", 300)):
            go(page, address)
            expect(page.locator(".pager")).to_contain_text(f"50 of {total}")
            expect(names(page)).to_have_text(["z-first", *(f"job-{n}" for n in range(49))])
            page.get_by_role("button", name="Next").click()
            expect(names(page)).to_have_text([f"job-{n}" for n in range(49, 99)])


def test_enter_opens_the_answer_to_what_was_typed_last(browser):
    with page_of(browser, full_queue(), "#/search?q=holder") as page:
        expect(names(page)).to_have_text(["holder"])
        page.relay.answering.clear()
        page.get_by_role("searchbox").select_text()
        page.keyboard.type("job-1")
        page.keyboard.press("Enter")
        page.relay.answering.set()
        expect(page.locator("h1")).to_have_text("job-1")
        page.go_back()
        expect(names(page)).to_have_text(["job-1"])


def test_a_link_into_a_forbidden_namespace_does_not_break_search(browser):
    with page_of(browser, full_queue(), "#/namespaces/other", only="ns") as page:
        expect(main(page)).to_contain_text("You may not see this")
        page.get_by_role("searchbox").fill("hold")
        expect(names(page)).to_have_text(["holder"])


def test_a_view_is_shared_by_a_command_or_a_pasted_link(browser):
    with page_of(browser, full_queue(), f"{NAMESPACE}/jobs/job-1") as page:
        page.get_by_role("button", name="Share").click()
        expect(page.locator(".share code")).to_have_text("kubectl queue dashboard job/job-1 -n ns")
        with tab(browser, page.url.partition("#")[0] + "?") as colleague:
            expect(colleague.locator("body")).to_contain_text("Paste the link into its search box")
        page.keyboard.press("Escape")
        page.get_by_role("searchbox").fill(f"http://127.0.0.1:9/?token=theirs{CLUSTER_QUEUE}")
        expect(page.locator("h1")).to_have_text("cq")
        assert "theirs" not in page.url
        page.get_by_role("button", name="Share").click()
        expect(page.locator(".share code").last).to_have_text(CLUSTER_QUEUE)


@pytest.mark.parametrize("count", [57, 2000])
def test_trouble_comes_first_and_the_overview_stays_short(browser, count):
    with page_of(browser, scenes.many_queues(count)) as page:
        trouble = page.get_by_role("region", name="Needs attention").get_by_role("listitem")
        expect(trouble.first).to_contain_text(f"q{count - 2:04}")
        expect(trouble.first).to_be_in_viewport()
        reason = trouble.first.locator("p")
        expect(reason).to_contain_text("a-flavor-that-nobody-has-made")
        assert reason.evaluate("p => p.scrollWidth <= p.clientWidth")
        assert page.evaluate("document.documentElement.scrollHeight") < 2400
        idle = f"lab{count // 10 - 2}"
        page.get_by_label("Filter by queue").fill(idle)
        expect(page.locator(".leaf")).to_have_count(0)
        page.get_by_role("button", name=f"{idle} · 10").click()
        expect(page.locator(".leaf")).to_have_count(10)
        page.get_by_label("Filter by queue").fill("q0003")
        expect(page.locator(".leaf .title a")).to_have_text("q0003")


def test_the_arrows_work_on_the_overview_and_focus_outlasts_its_row(browser):
    world = full_queue()
    with page_of(browser, world) as page:
        expect(page.locator(".leaf")).to_be_visible()
        page.keyboard.press("ArrowDown")
        expect(page.get_by_role("link", name="cq", exact=True)).to_be_focused()
        go(page, "#/search?q=job")
        expect(names(page)).to_have_count(3)
        page.locator("a.row").first.focus()
        page.keyboard.press("ArrowDown")
        page.change(lambda: world.delete("Workload", f"ns/{world['job-1'].name}"))
        expect(names(page)).to_have_count(2)
        expect(page.locator("a.row", has_text="job-2")).to_be_focused()


def test_go_to_has_room_on_a_phone(browser):
    phone = {"width": 390, "height": 800}
    with page_of(browser, full_queue(300), LOCAL_QUEUE, viewport=phone) as page:
        assert page.get_by_label("Go to a place").bounding_box()["width"] > 100
        assert not overflows(page)


def test_a_promise_is_drawn_on_the_jobs_timeline_and_in_its_queues_plan(browser):
    with page_of(browser, scenes.with_a_promise(), CLUSTER_QUEUE) as page:
        plan = page.get_by_role("img", name=re.compile("8 CPU are kept from .* as promised"))
        running, kept = (plan.locator(part).bounding_box() for part in (".used", ".good"))
        assert running["height"] == pytest.approx(kept["height"] * 6 / 8, abs=1)
        page.get_by_role("link", name="My Jobs").click()
        expect(names(page)).to_have_text(["large"])
        names(page).click()
        timeline = page.get_by_role("region", name="Timeline")
        expect(timeline).to_contain_text(re.compile("waiting.*promised by.*Submitted"))
        expect(timeline.locator(".life .promise")).to_be_visible()


def test_fair_shares_are_drawn_to_scale(browser):
    with page_of(browser, scenes.with_shares()) as page:
        bars = [
            page.get_by_role("img", name=f"borrows {n} CPU").locator(".borrowed") for n in (2, 6)
        ]
        small, large = (bar.bounding_box()["width"] for bar in bars)
        assert large == pytest.approx(3 * small, abs=1)


def test_free_room_is_drawn_by_rack(browser):
    with page_of(browser, scenes.with_racks(), CLUSTER_QUEUE) as page:
        racks = page.get_by_role("region", name="Free room by rack").get_by_role("listitem")
        expect(racks).to_have_text(["a/12 of 8 CPU", "a/24 of 4 CPU", "b/12 of 2 CPU"])


def test_usage_is_drawn_over_the_week(browser):
    with page_of(browser, scenes.with_shares(), "#/usage") as page:
        expect(page.locator("tbody th")).to_have_text(["vision", "speech"])
        hours = [float(page.locator("tbody td:first-of-type").nth(n).inner_text()) for n in (0, 1)]
        assert hours == pytest.approx([7 / 6, 3 / 6], rel=0.2)
        expect(page.get_by_role("region", name="CPU-hours").locator(".stacks > *")).to_have_count(7)
        page.get_by_role("link", name="by namespace").click()
        expect(page.locator("tbody th")).to_have_text(["ns"])


def test_an_approximate_answer_says_why(browser):
    world = live(
        World(objects.namespace("ns"), objects.flavor(), objects.local_queue(), mode=Mode.OBSERVE)
    )
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    world.create(objects.cluster_queue(admissionScope=scope), objects.workload("large", 2))
    with page_of(browser, world) as page:
        for address in (CLUSTER_QUEUE, f"{NAMESPACE}/workloads/large"):
            go(page, address)
            doubts = page.get_by_role("region", name="Why this is approximate")
            expect(doubts).to_contain_text("Kueue")
