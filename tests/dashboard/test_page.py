"""The page in Chromium, with a stand-in cluster for what is slow to arrange in a real one."""

import itertools
import re
import threading
import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, go, names, tab, tile
from visibility.dashboard.refusal import RefusalError
from visibility.dashboard.server import Dashboard
from visibility.model.estimate_text import in_words
from visibility.model.times import format_time

QUEUE = "#/clusterqueues/big"


class Cluster:
    """One ClusterQueue, in which job-N is Nth until `gone` have left from the front."""

    def __init__(self):
        self.size, self.gone, self.refusal, self.estimate = 100_000, 0, None, None
        self.rows_read, self.reasons = [], {}
        self.answering = threading.Event()
        self.answering.set()

    def describe(self):
        return {"cluster": "lab", "namespace": "vision"}

    def ask(self, path, query, body):
        self.answering.wait()
        if self.refusal:
            raise self.refusal
        total = self.size - self.gone
        summary = {"metadata": {"name": "big"}, "active": True, "pending": {"count": total}}
        summary |= {"reserving": 0, "admitted": 0, **self.reasons}
        if path.endswith("pendingworkloads"):
            places = range(total)[int(query.get("offset", 0)) :][: int(query["limit"])]
            self.rows_read.append(len(places))
            return {"total": total, "items": [self._item(place) for place in places]}
        if path.endswith("/big"):
            return summary
        return {"metadata": {}, "items": [summary] if "clusterqueuesummaries" in path else []}

    def _item(self, place):
        metadata = {"namespace": "vision", "name": f"job-{self.gone + place + 1}"}
        return {"metadata": metadata, "priority": 0, "estimate": self.estimate}


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def cluster():
    return Cluster()


@pytest.fixture
def dashboard(cluster):
    with Dashboard(cluster) as serving:
        threading.Thread(target=serving.serve_forever, args=(0.005,), daemon=True).start()
        yield serving
        cluster.answering.set()
        serving.shutdown()


@pytest.fixture
def page(browser, dashboard):
    with tab(browser, dashboard.url + QUEUE) as opened:
        expect(row(opened, 1)).to_be_visible()
        yield opened


def row(page, number):
    return page.locator("a.row", has=page.get_by_text(f"job-{number}", exact=True))


def hurry(page):
    """Coming back to the tab asks again at once."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


@pytest.mark.parametrize(("size", "scale"), [(100_000, 1), (1_000_000, 3)])
def test_every_row_of_a_long_queue_can_be_reached(browser, dashboard, cluster, size, scale):
    cluster.size = size
    with tab(browser, dashboard.url + QUEUE, device_scale_factor=scale) as page:
        grid = page.get_by_role("grid")
        expect(row(page, 1)).to_be_in_viewport()
        grid.evaluate("grid => grid.scrollTop = (grid.scrollHeight - grid.clientHeight) / 2")
        expect(row(page, size // 2)).to_be_in_viewport()
        grid.evaluate("grid => grid.scrollTop = grid.scrollHeight")
        expect(row(page, size)).to_be_in_viewport(ratio=0.9)

        page.get_by_label("Go to a place").fill("77777")
        page.keyboard.press("Enter")
        expect(row(page, 77_777)).to_be_in_viewport(ratio=0.8)
        expect(row(page, 77_777).locator(".place")).to_have_text("77,777")
        expect(page).to_have_url(re.compile(r"\?at=77777$"))
        page.reload()
        expect(row(page, 77_777)).to_be_in_viewport(ratio=0.8)
        assert names(page).count() < 50
    assert max(cluster.rows_read) < 250


def test_the_server_says_which_reasons_are_permanent(browser, dashboard, cluster):
    counts = {"OfALaterRelease": 2, "WaitingForQuota": 5}
    cluster.reasons = {"reasons": counts, "permanentReasons": ["OfALaterRelease"]}
    with tab(browser, dashboard.url + QUEUE) as page:
        expect(tile(page, "Stuck")).to_have_text("2")
        expect(page.locator(".reasons li:has(.bad)")).to_have_attribute("title", "OfALaterRelease")


def test_the_keyboard_keeps_its_place_while_the_queue_moves(page, cluster):
    chosen = page.locator("[aria-selected=true] .name b")
    page.get_by_role("grid").press("End")
    page.keyboard.press("ArrowUp")
    expect(chosen).to_have_text("job-99999")
    expect(chosen).to_be_in_viewport()
    for key in ("Home", "j", "ArrowDown"):
        page.keyboard.press(key)
    expect(chosen).to_have_text("job-3")

    cluster.gone = 10
    expect(chosen).to_have_text("job-13")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("/namespaces/vision/workloads/job-13$"))


def test_a_queue_that_drains_under_the_reader_shows_what_is_left(page, cluster):
    page.get_by_role("grid").press("End")
    expect(row(page, 100_000)).to_be_in_viewport()
    cluster.gone = 99_998
    hurry(page)
    expect(names(page)).to_have_text(["job-99999", "job-100000"])
    cluster.gone = 100_000
    hurry(page)
    expect(page.locator("main")).to_contain_text("Nothing is waiting")


def test_an_estimate_is_a_range_or_says_why_there_is_none(page, cluster):
    start = row(page, 1).locator(".start")
    likely, latest = (format_time(int(time.time()) + 60 * minutes) for minutes in (25, 70))
    cluster.estimate = {"p50StartTime": likely, "p90StartTime": latest, "basis": "Simulated"}
    hurry(page)
    expect(start.locator("> *")).to_have_text(["in about 25m", "likely within 1h10m"])
    cluster.estimate = {"basis": "NotEnoughHistory"}
    hurry(page)
    expect(start.get_by_title("too few Jobs have finished")).to_be_visible()


def test_an_outage_is_told_and_leaves_a_gap_in_the_chart(page, cluster):
    line = page.locator(".plot .line")
    expect(page.get_by_role("status")).to_have_text("Live")
    cluster.refusal = RefusalError(503, "Unavailable", "the server has not caught up")
    hurry(page)
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Out of date.*not caught up"))
    expect(page.locator("figcaption b")).not_to_have_text("100,000")
    expect(page).to_have_title(re.compile("^Not live"))
    expect(row(page, 1)).to_be_visible()

    cluster.refusal, cluster.gone = None, 40_000
    hurry(page)
    expect(tile(page, "Waiting")).to_have_text("60,000")
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(line).to_have_attribute("d", re.compile("^M[^M]+M[^M]+$"))
    page.reload()
    expect(page.get_by_role("img", name="big: from 100000 to 60000")).to_be_visible()


def test_silence_is_told_too(page, cluster):
    cluster.answering.clear()
    hurry(page)
    page.clock.set_system_time(time.time() + 60)
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Out of date.*slow to answer"))


def test_what_is_no_longer_allowed_leaves_the_page(page, cluster):
    cluster.refusal = RefusalError(403, "Forbidden", 'user "ana" may not get it')
    hurry(page)
    expect(page.locator("main")).to_contain_text('You may not see thisUser "ana" may not get it.')
    expect(names(page)).to_have_count(0)
    expect(page.get_by_role("alert")).to_be_empty()


def test_a_month_of_depths_stays_small_and_keeps_its_peak(page):
    points = page.evaluate("""async () => {
        const { note, depthsOf } = await import("/depths.js");
        for (let n = 0; n < 30 * 43200; n++) note({ name: "q" }, n % 7, n * 2000);
        for (let n = 0; n < 5000; n++) note({ name: "p" }, n === 4001 ? 99 : n % 7, n * 2000);
        return ["q", "p"].map((name) => depthsOf({ name }));
    }""")
    assert 180 <= len(points[0]) <= 360
    assert (points[0][0][0], points[0][-1][0]) == (0, (30 * 43200 - 1) * 2000)
    assert max(count for _, count in points[1]) == 99


def test_figures_are_worded_as_on_the_command_line(page):
    assert page.evaluate("""async () => {
        const { duration, ordinal } = await import("/words.js");
        const { size } = await import("/quantities.js");
        return [
            [-5, 45, 200, 840, 7500, 12 * 86400].map(duration).join(" "),
            [0, 1, 2, 10, 11, 20, 112, 1000].map(ordinal).join(" "),
            size({ memory: "1536Mi", cpu: "2500m", "nvidia.com/gpu": "8", pods: "1k" }),
            size({ memory: "1073741824", "ephemeral-storage": "1e3" }),
        ];
    }""") == [
        "0s 45s 3m20s 14m 2h5m 12d",
        "1st 2nd 3rd 11th 12th 21st 113th 1,001st",
        "8 GPU · 2.5 CPU · 1.5Gi · 1,000 pods",
        "1Gi · 1,000 ephemeral-storage",
    ]


def test_estimates_are_worded_as_on_the_command_line(page):
    now, waits = 1_800_000_000, [-500, -30, 0, *(int(1.9**power) for power in range(23))]
    estimates = [
        {"p50StartTime": format_time(now + p50), "p90StartTime": format_time(now + p90)}
        for p50, p90 in itertools.pairwise(waits)
    ]
    script = """async ([estimates, now]) => {
        const { forecast, freezeAt } = await import("/words.js");
        freezeAt(1000 * now);
        return estimates.map((each) => Object.values(forecast(each)).join(", "));
    }"""
    assert page.evaluate(script, [estimates, now]) == [in_words(each, now) for each in estimates]


def test_the_theme_follows_the_system_until_one_is_chosen(page):
    def is_dark():
        color = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(re.search(r"\d+", color)[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_role("button", name="Change to light").press("Enter")
    page.reload()
    assert not is_dark()


@pytest.mark.parametrize("address", ["#/nowhere", "#/namespaces/a/constructor/b", "#/%E0%A4"])
def test_an_unknown_address_says_so(page, address):
    go(page, address)
    expect(page.locator("h1")).to_have_text("No such page")


def test_a_browser_needs_the_token_or_the_one_time_address(browser, dashboard):
    with tab(browser, dashboard.origin) as page:
        expect(page.locator("body")).to_contain_text("with its token")
        page.goto(dashboard.one_time_url + QUEUE)
        expect(row(page, 1)).to_be_visible()
        assert page.url == f"{dashboard.origin}/{QUEUE}"
