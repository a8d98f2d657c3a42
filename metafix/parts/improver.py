"""The prompt that asks for the next version."""

from string import Template

from metafix.parts.seams import Dossier, Record

WORST_FIRST = ("wrong", "unconfirmed", "missed", "suggested", "repaired")


def prompt(dossier: Dossier) -> str:
    """Return improve.md, with the files and as many records as there is room for."""
    template = Template(dossier.files["improve.md"])
    files = [f"FILE: {name}\n````\n{text}````" for name, text in dossier.files.items()]
    sections = {"files": "\n\n".join([*files, dossier.reference]), "earlier": "\n".join(dossier.earlier)}
    room = dossier.room - len(template.substitute(sections, record=""))
    repaired = sum(record.outcome == "repaired" for record in dossier.records)
    shown = [f"It repaired {repaired} of {len(dossier.records)}."]
    for record in sorted(dossier.records, key=lambda each: (WORST_FIRST.index(each.outcome), -each.calls)):
        text = _described(record)
        if len(shown) == 1 or len(text) < room - sum(len(each) + 2 for each in shown):
            shown.append(text)
    return template.substitute(sections, record="\n\n".join(shown))


def _described(record: Record) -> str:
    lines = [f"Task {record.task}: {record.outcome}, with {record.calls} model calls."]
    if record.outcome != "repaired":
        lines += [record.code, *record.failures]
    lines += [*record.asked, record.patch and f"Its patch:\n{record.patch}", *record.doubts]
    if record.fix not in ("", record.patch):
        lines.append(f"The right patch:\n{record.fix}")
    return "\n".join(filter(None, lines))
