"""An adapter and its evidence."""

import shlex
from dataclasses import asdict
from typing import Any

from metafix.learn.versions import Adapter, Adapters
from metafix.report.learning import STATUS_STYLES
from metafix.report.screen import Screen
from metafix.text import counted


def adapter_json(adapters: Adapters, adapter: Adapter) -> dict[str, Any]:
    folder = adapters.folder(adapter.number)
    facts = {
        "in_force": adapter.number == adapters.in_force(),
        "folder": str(folder) if folder.exists() else None,
    }
    return asdict(adapter) | facts | {"new": len(adapter.new), "old_tasks": len(adapter.old_tasks)}


def show_adapter(screen: Screen, adapters: Adapters, adapter: Adapter) -> None:
    facts, status = adapter_json(adapters, adapter), (adapter.status, STATUS_STYLES.get(adapter.status, ""))
    parent = f"adapter {adapter.parent}" if adapter.parent else adapter.base
    screen.line(
        (f"adapter {adapter.number}", "bold"), f", from {parent}: ", status, ", in force" * facts["in_force"]
    )
    fields = {
        "why": adapter.why,
        "fitted": adapter.steps and f"{counted(adapter.steps, 'step')}, to a loss of {adapter.loss}",
        "unseen": adapter.unseen and adapter.unseen.figures,
        "old": adapter.old and adapter.old.figures,
        "saved in": facts["folder"],
        "to use it": facts["in_force"] and f"metafix train --serve 8080 --base {shlex.quote(adapter.base)}",
    }
    for name, text in fields.items():
        if text:
            screen.field(name, text)
