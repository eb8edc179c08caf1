"""The figures of a rejection report, laid out as tables."""

from typing import Any

import numpy as np

from skreject._utils.report import Table

_TITLES = {"classes": "true class", "predicted": "predicted", "groups": "group"}


def lay_out(report: dict[str, Any], level: float, digits: int) -> list[Table]:
    """Return the table of all lines, and that of the losses if there are any."""
    overall = report["overall"]

    def figure(value: float) -> str:
        return "-" if np.isnan(value) else f"{value:,.{digits}f}"

    def cells(title: str, line: dict[str, Any]) -> list[str]:
        row = [title]
        for name in "support", "rejected", "errors":
            row.append("-" if np.isnan(line[name]) else f"{line[name]:.12g}")
        for name in "coverage", "selective_risk":
            low, high = line[f"{name}_interval"]
            row.append(figure(line[name]))
            row.append("-" if np.isnan(low) else f"[{figure(low)}, {figure(high)}]")
        return row + [figure(line.get(name, np.nan)) for name in further]

    further = ["loss"] if "loss" in overall else []
    if "groups" in report:
        further.append("rejection_ratio")
    interval = f"{100 * level:g}% interval"
    header = ["", "support", "rejected", "errors"]
    header += ["coverage", interval, "selective risk", interval]
    header += [name.replace("_", " ") for name in further]
    blocks = [[cells("overall", overall)]]
    for key, title in _TITLES.items():
        if key in report:
            lines = report[key].items()
            blocks.append([cells(f"{title} {name}", line) for name, line in lines])
    if "loss" not in overall:
        return [Table(header, blocks)]

    losses = []
    for title, name in (
        ("as decided", "loss"),
        ("answering every row", "loss_answering_all"),
        ("rejecting every row", "loss_rejecting_all"),
    ):
        total = overall[name] * overall["support"]
        losses.append([title, figure(overall[name]), figure(total)])
    return [Table(header, blocks), Table(["", "loss", "total loss"], [losses])]
