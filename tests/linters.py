"""Runs the linters that are not Python's. With --fix, the page's files are formatted."""

import subprocess
import sys

from visibility.sandbox.binaries import find_tool


def main():
    biome = [find_tool("biome", "biome ==2.4.10"), "check", "--error-on-warnings"]
    actionlint = [find_tool("actionlint", "actionlint ==1.7.12"), ".github/workflows/release.yaml"]
    commands = [[*biome, "--write"]] if "--fix" in sys.argv else [biome, actionlint]
    return max(subprocess.run(command).returncode for command in commands)


if __name__ == "__main__":
    sys.exit(main())
