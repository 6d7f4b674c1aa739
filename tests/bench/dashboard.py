"""How does the dashboard do in Chromium, on a changing queue of 100,000?"""

import contextlib
import random
import statistics
import time

from playwright.sync_api import expect

from tests.bench.subject import Subject, prepare
from tests.support.browser import chromium, names, start_dashboard, tab
from tests.support.cluster import Api
from tests.support.product import Product
from visibility.sandbox import Sandbox

SIZE = 100_000
FRAMES = 600
PIXELS_PER_FRAME = 100
JUMPS = 20

_SCROLL = """async (grid, [frames, pixels]) => {
    let unread = 0;
    const start = performance.now();
    for (let frame = 0; frame < frames; frame++) {
        grid.scrollTop += pixels;
        await new Promise(requestAnimationFrame);
        unread += grid.querySelector(".pending") !== null;
    }
    return [1000 * frames / (performance.now() - start), unread];
}"""
_JUMP = """async (grid, part) => {
    const start = performance.now();
    grid.scrollTop = part * grid.scrollHeight;
    do await new Promise(requestAnimationFrame);
    while (grid.querySelector(".pending"));
    return performance.now() - start;
}"""


def measure(page):
    grid, tools = page.get_by_role("grid"), page.context.new_cdp_session(page)
    expect(names(page).first).to_be_visible()
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy():
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    before = busy()
    rate, unread = grid.evaluate(_SCROLL, [FRAMES, PIXELS_PER_FRAME])
    cpu = (busy() - before) / FRAMES * 1000
    print(f"scrolling {PIXELS_PER_FRAME} px a frame: {rate:.0f} frames/s, {cpu:.1f} ms of CPU each")
    print(f"frames with a row not yet read: {unread} of {FRAMES}")
    print(f"rows in the document: {names(page).count()}")
    jumps = [grid.evaluate(_JUMP, random.random()) for _ in range(JUMPS)]
    print(f"from a jump until its rows show: median {statistics.median(jumps):.0f} ms")

    started = time.perf_counter()
    page.get_by_role("searchbox").fill("eep-99995")
    expect(names(page)).to_have_text(["sweep-99995"])
    print(f"a search that reads every name: {time.perf_counter() - started:.1f} s")


def main():
    with contextlib.ExitStack() as stack:
        product = Product(stack.enter_context(Sandbox(scheduler=False, kubelet=False)))
        kubeconfig = prepare(product)
        subject = Subject(product, SIZE, stack)
        subject.take_the_traffic(stack.enter_context(Api.from_kubeconfig(kubeconfig)))
        subject.feed.changing = True
        _, url = start_dashboard(product.sandbox, kubeconfig)
        with chromium() as browser, tab(browser, f"{url}#/clusterqueues/bench") as page:
            measure(page)
    return True
