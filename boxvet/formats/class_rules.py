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
        kept = {name for entry in keep for name in _known_names(entry, classes, "--keep")}
        classes = [name for name in classes if name in kept]
    ids = {name: index for index, name in enumerate(classes)}
    return classes, [ids.get(name, -1) for name in new_names]


def read_renames(names: Sequence[str], rules: Sequence[str], option: str, may_drop: bool = False) -> dict[str, str]:
    """Rules are "a,b=c", or "*=c" for every class that no other rule names. With `may_drop`, c can be empty."""
    renamed: dict[str, str] = {}
    for rule in sorted(rules, key=lambda rule: rule.startswith("*=")):
        sources, equals_sign, target = _partition_rule(rule, names)
        target = clean_name(target)
        if not equals_sign or not (target or may_drop):
            raise BoxvetError(f"{option} takes OLD,OLD=NEW, such as person,rider=person, and not {rule!r}.")
        for name in _known_names(sources, names, option):
            if name not in renamed:
                renamed[name] = target
            elif renamed[name] != target and not rule.startswith("*="):
                raise BoxvetError(f"{option} sends {name} to both {renamed[name]} and {target}. Choose one.")
    return renamed


def _partition_rule(rule: str, names: Sequence[str]) -> tuple[str, str, str]:
    """A class's name may itself hold "=", so cut at the first "=" with only known names before it, else at the last."""
    for index, character in enumerate(rule):
        if character == "=" and set(_listed(rule[:index], names)) <= set(names):
            return rule[:index], "=", rule[index + 1 :]
    return rule.rpartition("=")


def plan_attachments(names: Sequence[str], rules: Sequence[str]) -> dict[int, list[int]]:
    """From rules such as "rider=bicycle,motorcycle", the ids of each rider class's vehicles."""
    vehicles_of = {}
    for rider, vehicle_list in read_renames(names, rules, "--attach").items():
        vehicle_names = _known_names(vehicle_list, names, "--attach")
        vehicles_of[names.index(rider)] = [names.index(name) for name in vehicle_names]
    if any(vehicle in vehicles_of for vehicles in vehicles_of.values() for vehicle in vehicles):
        raise BoxvetError("With --attach, a class cannot be both a rider and a vehicle.")
    return vehicles_of


def _listed(text: str, names: Sequence[str]) -> list[str]:
    """The classes that `text` means: one whose name may hold commas, all for "*", or several with commas between."""
    text = clean_name(text)
    if text in names:
        return [text]
    return list(names) if text == "*" else [name.strip() for name in text.split(",")]


def _known_names(text: str, names: Sequence[str], option: str) -> list[str]:
    listed = _listed(text, names)
    if unknown := [name for name in listed if name not in names]:
        raise BoxvetError(f"{option} names {unknown[0]!r}, but the classes are: {', '.join(names)}.")
    return listed
