"""`kubectl queue release`."""

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.commands.hold import set_hold


def run(options: Options) -> int:
    return set_hold(options, False)
