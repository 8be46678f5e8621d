"""What the editor tells annotators. docs/annotators.md is the longer form."""

import html
import re

STEPS = (
    "Every object needs one tight box of the right class. If that is so, press Ctrl+Enter.",
    "Draw: press the class's key, then drag with Ctrl held.",
    "Change: click a box, then drag it or press a class's key. Then Esc.",
    "Delete: click a box, then Backspace. Garbled picture: X. Unsure: Skip.",
)
SELECTED = "A box is selected, and a class's key may change it. Esc lets go of it."
NAMES_TIP = 'Names on boxes: sliders button below, "Show region labels".'
_GENERATED_FAULTS = (
    "Watermark or stray lettering: ignore it, and box the objects as usual.",
    "Collage: box the objects in every panel, with no box across a seam.",
    "Half-formed object: box it if its class is plain to see. If you would have to guess, reject the picture with X.",
)

STEPS_OF_0_3 = (
    STEPS[0],
    "Draw: press the class's key, then drag. Change: click a box, then drag it or press a class's key.",
    "Delete: click a box, then press Backspace. If there is no object, delete every box and submit.",
    "Garbled or unusable picture: press X, then submit. Unsure, or no picture: press Skip.",
)
"""boxvet 0.3 did not mark the text that it put in a project, so that text is known by its words."""
_OUR_SECTION = re.compile(r'<section class="boxvet">.*?</section>', re.DOTALL)


def instructions_page(own_rules: str, current: str = "") -> str:
    """The HTML behind the Instructions button. What the owner wrote into the `current` page is kept."""
    paragraphs = [*STEPS, *_GENERATED_FAULTS, *own_rules.splitlines()]
    ours = "".join(f"<p>{html.escape(text, quote=False)}</p>" for text in paragraphs if text.strip())
    added = _OUR_SECTION.sub("", current)
    for step in STEPS_OF_0_3:
        added = added.replace(f"<p>{step}</p>", "")
    return f'<section class="boxvet">{ours}</section>{added}'
