"""The errors that boxvet raises on purpose."""

import sys
from collections.abc import Sequence

_PROBLEMS_SHOWN = 200


class BoxvetError(Exception):
    """A refusal whose message names the cause and the remedy."""


class StudioUnavailable(BoxvetError):
    """Label Studio did not answer properly; the same call may work later."""


def missing_extra(needer: str, extra: str) -> BoxvetError:
    return BoxvetError(f"{needer} needs an optional extra. Run `{sys.executable} -m pip install 'boxvet[{extra}]'`.")


def refuse_all(headline: str, problems: Sequence[str]) -> BoxvetError:
    """One error for many problems, so that they can be mended in one pass."""
    lines = list(problems[:_PROBLEMS_SHOWN])
    if len(problems) > len(lines):
        lines.append(f"... and {len(problems) - len(lines)} more")
    return BoxvetError("\n  ".join([headline, *lines]))
