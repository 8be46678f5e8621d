"""A simulated annotator who does what docs/annotators.md says, key by key, and nothing else.

A box is a row of class, left, top, right and bottom, as shares of the picture.
"""

import numpy as np
from browser import PICTURE


def draw(editor, name, box):
    editor.choose(name)
    editor.drag(box[1:3], box[3:5], hold="Control")


def relabel(editor, spot, name):
    editor.click(*spot)
    editor.choose(name)
    editor.press("Escape")


def move(editor, spot, shift):
    editor.click(*spot)
    editor.drag(spot, np.add(spot, shift))
    editor.press("Escape")


def resize(editor, spot, corner, target):
    editor.click(*spot)
    editor.drag(corner, target)
    editor.press("Escape")


def delete(editor, spot):
    editor.click(*spot)
    editor.press("Backspace")


def names_on_picture(editor):
    """The texts that are painted over the picture when it is drawn, each with its place on the canvas."""
    return editor.page.evaluate(f"""async () => {{
        const painted = [], pens = CanvasRenderingContext2D.prototype, fillText = pens.fillText;
        pens.fillText = function (...options) {{ painted.push(options); fillText.apply(this, options) }};
        {PICTURE}.stageRef.draw();
        await null;
        pens.fillText = fillText;
        return painted;
    }}""")


def hidden_from_view(editor):
    """The classes, choices and instructions that a person would have to scroll to, or that something covers."""
    return editor.page.evaluate("""() => [...document.querySelectorAll('.lsf-label, .lsf-choice, .boxvet-text h4')]
        .filter((entry) => {
            const { left, top, right, bottom } = entry.getBoundingClientRect();
            const corners = [[left + 2, top + 2], [right - 2, bottom - 2]];
            return entry.checkVisibility() && corners.some((at) => !entry.contains(document.elementFromPoint(...at)));
        })
        .map((entry) => entry.textContent)""")


def assert_same_boxes(label_rows, boxes, tolerance=0.005):
    """The rows of a label file are these boxes, in any order."""
    found = [[name, x - w / 2, y - h / 2, x + w / 2, y + h / 2] for name, x, y, w, h in label_rows]
    assert len(found) == len(boxes)
    for box in boxes:
        nearest = min(found, key=lambda row: np.abs(np.subtract(row, box[:5])).max())
        np.testing.assert_allclose(nearest, box[:5], atol=tolerance)
        found.remove(nearest)
