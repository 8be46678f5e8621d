"""Which of a pool's members each file name means, as intake may have renamed a picture or left it out."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from boxvet.formats.generated import find_generated
from boxvet.labeling.pool.sources import RENAMED
from boxvet.workspace import Workspace
from boxvet.workspace.ledger.tables.members import Member
from boxvet.workspace.store import id_of, read_picture_file

if TYPE_CHECKING:
    from boxvet.workspace.pictures import Pixels


@dataclass
class GivenNames:
    members: dict[str, Member]
    left_out: set[str]
    newer_namesakes: dict[str, str] = field(default_factory=dict)
    """For each renamed member, the name that it came under. Empty if the files at hand settle what a name means."""


def names_in_pool(workspace: Workspace, pool: str) -> GivenNames:
    members = {member.source: member for member in workspace.ledger.members.of_pool(pool)}
    renamed = {finding.source: finding.detail for finding in workspace.ledger.findings.of_kind(pool, RENAMED)}
    return GivenNames(
        dict(sorted(members.items())),
        workspace.ledger.findings.sources(pool) - members.keys(),
        {source: given for source, given in renamed.items() if source in members},
    )


def names_of_files(workspace: Workspace, pool: str, images: Path, scratch: Path) -> GivenNames:
    """For a folder, zip or .npz that was just taken into the pool."""
    in_pool = names_in_pool(workspace, pool)
    found = find_generated(images, scratch)
    sources = found.sources()
    # Only where intake had something to say can a name be another picture's, so only those files are read.
    doubtful = workspace.ledger.findings.sources(pool) | set(in_pool.newer_namesakes.values())
    members = {name: in_pool.members[name] for name in sources if name in in_pool.members and name not in doubtful}
    if not doubtful.isdisjoint(sources):
        by_image = {member.image: member for member in in_pool.members.values()}
        unnamed = by_image.keys() - {member.image for member in members.values()}
        for name, picture in zip(sources, found.pictures(), strict=True):
            if name in doubtful and (image := _stored_as(workspace, picture)) in unnamed:
                members[name] = by_image[image]
                unnamed.remove(image)
    left_out = {*sources, *(finding.source for finding in found.findings)} - members.keys()
    return GivenNames(members, left_out)


def _stored_as(workspace: Workspace, given: Path | Pixels) -> str:
    """The id of the stored picture with this content or these pixels. Empty if there is none."""
    # Imported here, so that commands which take in no picture start without OpenCV.
    from boxvet.workspace.pictures import UnreadablePicture, from_pixels, upright_rgb

    try:
        if isinstance(given, Path):
            content = read_picture_file(given)
            if same_file := workspace.ledger.images.find(id_of(content)):
                return same_file.id
            picture = upright_rgb(content)
        else:
            picture = from_pixels(given, None)
    except OSError, UnreadablePicture:
        return ""
    same_pixels = workspace.ledger.images.with_pixels(picture.likeness.pixels)
    return same_pixels.id if same_pixels else ""
