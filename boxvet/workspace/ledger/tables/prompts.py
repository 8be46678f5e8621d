"""What each generated image was asked to show."""

import json
from collections.abc import Mapping, Sequence

from boxvet.workspace.ledger.sql import Table


class Prompts(Table):
    def of(self, pool: str, images: Sequence[str]) -> dict[str, str]:
        """For those of the images that have one."""
        query = "SELECT image, prompt FROM prompts WHERE pool = ? AND image IN (SELECT value FROM json_each(?))"
        return dict(self._rows(query, pool, json.dumps(images)))

    def count(self, pool: str) -> int:
        return self._count("SELECT count(*) FROM prompts WHERE pool = ?", pool)


class PromptsWriter(Prompts):
    def store(self, pool: str, prompt_by_image: Mapping[str, str]) -> None:
        rows = [(pool, image, prompt) for image, prompt in prompt_by_image.items()]
        self._change_each("INSERT OR REPLACE INTO prompts VALUES (?, ?, ?)", rows)
