import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "visibility" / "dashboard" / "page"


def test_an_installed_wheel_serves_every_file_of_the_page(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    # Without site-packages, the checkout cannot stand in for the wheel.
    served = "from visibility.dashboard.assets import load; print(*load())"
    command = [sys.executable, "-E", "-S", "-c", served]
    paths = subprocess.check_output(command, cwd=tmp_path / "site", text=True).split()

    files = {f"/{file.relative_to(PAGE).as_posix()}" for file in PAGE.rglob("[!.]*.*")}
    assert set(paths) == files - {"/index.html"} | {"/"}
