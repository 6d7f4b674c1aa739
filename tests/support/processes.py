"""What the operating system says about processes."""

import subprocess


def command_lines():
    """The command line of every live process, by id. Zombies are not alive."""
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,stat=,args="], text=True)
    rows = (line.split(None, 2) for line in listing.splitlines())
    return {int(row[0]): row[-1] for row in rows if not row[1].startswith("Z")}


def mentioning(text):
    return [line for line in command_lines().values() if str(text) in line]
