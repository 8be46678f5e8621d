"""The errors that boxvet raises on purpose."""

import shlex
import sys
from collections.abc import Sequence

_PROBLEMS_SHOWN = 200


class BoxvetError(Exception):
    """A refusal whose message names the cause and the remedy."""


class StudioUnavailable(BoxvetError):
    """Label Studio did not answer properly; the same call may work later."""


def missing_extra(needer: str, extra: str) -> BoxvetError:
    command = shlex.join([sys.executable, "-m", "pip", "install", f"boxvet[{extra}]"])
    return BoxvetError(f"{needer} needs an optional extra. Run `{command}`.")


def refuse_all(headline: str, problems: Sequence[str]) -> BoxvetError:
    """One error for many problems, so that they can be mended in one pass."""
    lines = list(problems[:_PROBLEMS_SHOWN])
    if len(problems) > len(lines):
        lines.append(f"... and {len(problems) - len(lines)} more")
    return BoxvetError("\n  ".join([headline, *lines]))
