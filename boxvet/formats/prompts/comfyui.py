"""ComfyUI saves its graph of nodes. Only the wiring tells the positive prompt from the negative one."""

import re
from collections.abc import Mapping
from typing import Any

_TEXT_INPUT = re.compile(r"positive(_prompt)?|prompt|(text|string)(_?\w)?|value|t5xxl|clip_[lg]|populated_text")
_CONDITIONING_INPUT = re.compile(r"conditioning(_\w+)?")


def is_graph(content: Mapping[str, Any]) -> bool:
    return any(isinstance(node, dict) and "class_type" in node for node in content.values())


def positive_texts(graph: Mapping[str, Any]) -> list[str]:
    """The texts that flow into a sampler's or guider's positive input, each once."""
    nodes = {
        key: node for key, node in graph.items() if isinstance(node, dict) and isinstance(node.get("inputs"), dict)
    }
    # Flux's BasicGuider has no negative input, and calls its only one `conditioning`.
    waiting = [
        node["inputs"].get("conditioning" if node.get("class_type") == "BasicGuider" else "positive")
        for node in nodes.values()
    ]
    texts: dict[str, None] = {}
    visited = set()
    # The list grows while it is walked. An input is a value, or a link of a node's id and one of its outputs.
    for value in waiting:
        if isinstance(value, str) and value.strip():
            texts[value.strip()] = None
        elif isinstance(value, list) and value and (key := str(value[0])) in nodes and key not in visited:
            visited.add(key)
            for name, given in nodes[key]["inputs"].items():
                if _TEXT_INPUT.fullmatch(name) or _CONDITIONING_INPUT.fullmatch(name):
                    waiting.append(given)
    return list(texts)
