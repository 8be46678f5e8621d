"""Options that name classes: --merge, --keep, --map and --attach."""

from collections.abc import Collection, Sequence

from boxvet.errors import BoxvetError
from boxvet.formats.dataset import clean_name


def plan_classes(
    names: Sequence[str], merge: Sequence[str], keep: Sequence[str], gone: Collection[int] = ()
) -> tuple[list[str], list[int]]:
    """The classes after merging and then keeping, and each old class's new id, or -1 if it is dropped or `gone`.

    An entry of `keep` is one name, or several with commas.
    """
    renamed = read_renames(names, merge, "--merge")
    new_names = ["" if index in gone else renamed.get(name, name) for index, name in enumerate(names)]
    classes = [name for name in dict.fromkeys(new_names) if name]
    if keep:
        kept = {name for entry in keep for name in _known(_listed(entry, classes), classes, "--keep")}
        classes = [name for name in classes if name in kept]
    ids = {name: index for index, name in enumerate(classes)}
    return classes, [ids.get(name, -1) for name in new_names]


def read_renames(names: Sequence[str], rules: Sequence[str], option: str, may_drop: bool = False) -> dict[str, str]:
    """Rules are "a,b=c", or "*=c" for every class that no other rule names. With `may_drop`, c can be empty."""
    renamed: dict[str, str] = {}
    for rule in sorted(rules, key=lambda rule: rule.startswith("*=")):
        cuts = [index for index, character in enumerate(rule) if character == "="]
        # A class's name may itself hold "=", so the cut is the one that leaves known names on the left.
        fitting = (index for index in cuts if set(_listed(rule[:index], names)) <= set(names))
        cut = next(fitting, cuts[-1] if cuts else len(rule))
        target = clean_name(rule[cut + 1 :])
        if not cuts or not (target or may_drop):
            raise BoxvetError(f"{option} takes OLD,OLD=NEW, such as person,rider=person, and not {rule!r}.")
        for name in _known(_listed(rule[:cut], names), names, option):
            if renamed.setdefault(name, target) != target and not rule.startswith("*="):
                raise BoxvetError(f"{option} sends {name} to both {renamed[name]} and {target}. Choose one.")
    return renamed


def plan_attachments(names: Sequence[str], rules: Sequence[str]) -> dict[int, list[int]]:
    """From rules such as "rider=bicycle,motorcycle", the ids of each rider class's vehicles."""
    vehicles_of = {
        names.index(rider): [names.index(name) for name in _known(_listed(vehicles, names), names, "--attach")]
        for rider, vehicles in read_renames(names, rules, "--attach").items()
    }
    if any(vehicle in vehicles_of for vehicles in vehicles_of.values() for vehicle in vehicles):
        raise BoxvetError("With --attach, a class cannot be both a rider and a vehicle.")
    return vehicles_of


def _listed(text: str, names: Sequence[str]) -> list[str]:
    if (text := clean_name(text)) in names:
        return [text]
    return list(names) if text == "*" else [name.strip() for name in text.split(",")]


def _known(listed: list[str], names: Sequence[str], option: str) -> list[str]:
    if unknown := [name for name in listed if name not in names]:
        raise BoxvetError(f"{option} names {unknown[0]!r}, but the classes are: {', '.join(names)}.")
    return listed
