"""Other kinds in the dashboard, in Chromium."""

from playwright.sync_api import expect

from tests.support import frameworks
from tests.support.browser import chromium, go, start_dashboard, tab
from tests.support.cluster import eventually


def test_each_is_found_by_the_name_that_its_user_knows(own, make_team):
    team = make_team(1)
    members = [frameworks.pod(f"mpi-{n}", 1, "mpi", 2) for n in range(2)]
    team.create(*members, frameworks.job_set("tune"), frameworks.pod("half-0", 1, "half", 3))
    eventually(lambda: len(team.pending()), 2)
    process, url = start_dashboard(own.sandbox, team.kubeconfig)
    try:
        with chromium() as browser, tab(browser, url) as page:
            go(page, team.local_path)
            for name in ("mpi", "tune"):
                expect(page.get_by_role("row", name=name)).to_be_visible()
            go(page, f"namespaces/{team.name}/workloads/half")
            expect(
                page.get_by_text("2 of the 3 Pods of its group are missing").first
            ).to_be_visible()
            go(page, "search?q=jobset.jobset.x-k8s.io/tune")
            page.get_by_role("main").get_by_text("tune", exact=True).click()
            expect(page.get_by_role("heading", name="tune")).to_be_visible()
    finally:
        process.stop()
