"""Real Chromium, and the real `kubectl queue dashboard` for it to open."""

import contextlib
import os
import re
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.support.cluster import Commands, unique

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def chromium():
    """Playwright keeps an event loop running, so this must end before an async test begins."""
    chosen = os.environ.get("CHROMIUM")
    names = [chosen] if chosen else ["chromium", "chromium-browser", "google-chrome"]
    executable = next(filter(None, map(shutil.which, names)), None)
    assert executable, "these tests need Chromium: `apt install chromium`, or name it in $CHROMIUM"
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        options = {"chromium_sandbox": not is_root, "args": ["--disable-gpu", "--disable-quic"]}
        with playwright.chromium.launch(executable_path=executable, **options) as browser:
            yield browser


@contextlib.contextmanager
def tab(browser, url, **options):
    """A page in a new profile. It must not throw, breach its policy, or ask another host."""
    faults, origin = [], url.partition("/?")[0]

    def logged(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with browser.new_context(**{"viewport": {"width": 1440, "height": 900}} | options) as context:
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("console", logged)
        context.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
        page = context.new_page()
        page.goto(url)
        yield page
    assert faults == []


def start_dashboard(sandbox, kubeconfig, *arguments):
    """The process, and the address that it printed."""
    command = [sandbox.kubectl, "queue", "dashboard", "--no-open", *arguments]
    environment = Commands(sandbox).environment(kubeconfig)
    process = sandbox.supervisor.start(unique("dashboard"), command, environment)
    process.wait_until(lambda: "Ctrl-C" in process.output(), "print its address")
    return process, re.match(r"\S+", process.output())[0]


def tile(page, label):
    return page.locator(".tile", has=page.locator("dt", has_text=label)).locator(".value")


def names(page):
    """Of the Jobs in the list."""
    return page.locator("a.row .name b")


def go(page, address):
    page.evaluate("address => location.hash = address", address)


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
