"""The pages of the manual, and the commands and programs in them."""

import re
import shlex

from helpers import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("examples/*/README.md"), *sorted((ROOT / "docs").glob("*.md"))]


def blocks_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands_in(page, start="boxvet "):
    """The arguments of each line that starts so."""
    lines = (line for block in blocks_in(page, "sh") for line in block.splitlines())
    return [shlex.split(line.removeprefix(start), comments=True) for line in lines if line.startswith(start)]
