"""Seconds from Ctrl+Enter until the next picture and its boxes are drawn, in Chromium on the embedded server.

With --baseline, the same is measured for the boxvet in another checkout, picture by picture in turn.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from common import HERE, parser

# isort: split
from browser import IS_SHOWN, Editor, chromium
from helpers import small_dataset

import boxvet

# Run by each side's own boxvet.
PREPARE = """
import json, sys
from pathlib import Path
import boxvet
from helpers import noise, propose
folder = Path(sys.argv[1])
workspace = boxvet.init(folder.parent / "real", folder / "workspace")
for index in range(int(sys.argv[2])):
    noise(folder / "generated" / f"{index}.png", 1000 + index, size=(256, 256))
propose(workspace, folder / "generated")
done = boxvet.prelabel(workspace, pool="gen")
print(json.dumps([done.link, done.login.email, done.login.password]))
"""
# The clock runs in the page, from the key's own time stamp to the frame that shows the picture.
START_CLOCK = f"""() => {{
    const last = Htx.task.id;
    window.wait = new Promise((resolve) => addEventListener("keydown", async function timed(event) {{
        if (event.key !== "Enter") return;
        removeEventListener("keydown", timed, true);
        do await new Promise(requestAnimationFrame); while (!(Htx.task.id !== last && {IS_SHOWN}));
        resolve((performance.now() - event.timeStamp) / 1000);
    }}, true));
}}"""
WARM_UP = 3


def prepare(checkout: Path, folder: Path, tasks: int) -> list[str]:
    """Start a server with a pool. Returns the link, the email and the password."""
    folder.mkdir()
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(checkout), str(checkout / "tests" / "support"), str(checkout / "tests")])
    }
    command = [sys.executable, "-c", PREPARE, str(folder), str(tasks)]
    return json.loads(subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def measure(servers: dict[str, list[str]], submits: int) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {side: [] for side in servers}
    with chromium() as browser:
        editors = {}
        for side, (link, email, password) in servers.items():
            editors[side] = Editor(browser, link)
            # The tests' watch over requests would delay each of them.
            editors[side].page.unroute_all()
            # Both sides are timed in the proper queue, wherever their link leads.
            editors[side].page.add_init_script("localStorage.setItem('dm:labelstream:mode', 'all')")
            editors[side].page.goto(link)
            editors[side].send_form(email, password)
        for _ in range(WARM_UP + submits):
            for side, editor in editors.items():
                editor.page.wait_for_timeout(700)
                editor.page.evaluate(START_CLOCK)
                editor.page.keyboard.press("Control+Enter")
                seconds[side].append(editor.page.evaluate("window.wait"))
    return {side: times[WARM_UP:] for side, times in seconds.items()}


def report(seconds: dict[str, list[float]]) -> None:
    for side, times in seconds.items():
        low, median, high = statistics.quantiles(times)
        print(f"{side}: median {median:.3f} s, quartiles {low:.3f} and {high:.3f} s, over {len(times)} submits")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--baseline", type=Path, help="a checkout of another version of boxvet")
    options.add_argument("--tasks", type=int, default=1000)
    options.add_argument("--submits", type=int, default=30)
    arguments = options.parse_args()
    work = arguments.work / "editor"
    shutil.rmtree(work, ignore_errors=True)
    small_dataset(work / "real")
    checkouts = {"baseline": arguments.baseline.resolve()} if arguments.baseline else {}
    checkouts["boxvet"] = HERE.parent
    try:
        servers = {side: prepare(checkout, work / side, arguments.tasks) for side, checkout in checkouts.items()}
        report(measure(servers, arguments.submits))
    finally:
        for folder in work.glob("*/workspace"):
            boxvet.studio_down(boxvet.Workspace(folder))


if __name__ == "__main__":
    main()
