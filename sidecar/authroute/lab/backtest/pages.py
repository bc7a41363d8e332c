"""A backtest as a page for a finance team, and as a few lines for a terminal."""

from itertools import groupby
from typing import Any

import numpy as np

from authroute import strategies
from authroute.lab.backtest.analysis import Backtest
from authroute.lab.incidents import add_incidents
from authroute.lab.page import COLOURS, VERDICTS, Page, label
from authroute.lab.profile import add_profile

_MOST_PLOTTED = 16
Table = tuple[list[str], list[list[str]]]


def acquirer_table(figures: dict[str, Any]) -> Table:
    rows = [[name, *_rate_cells(each)] for name, each in figures["acquirers"].items()]
    return ["acquirer", "attempts", "approved", "rate", "95% interval"], rows


def gain_table(figures: dict[str, Any]) -> Table:
    rows = [
        [
            f"{name} (default)" if name == strategies.DEFAULT else name,
            f"{each['gain_points']:+.2f}",
            "{:+.2f} to {:+.2f}".format(*each["interval"]),
            f"{each['extra_approvals']:+,}",
        ]
        for name, each in figures["strategies"].items()
    ]
    return ["strategy", "gain, points", "95% interval", "approvals"], rows


def weighted_table(figures: dict[str, Any]) -> Table:
    policies = {name: each.get("weighted") for name, each in figures["strategies"].items()}
    kinds = "ips", "snips", "doubly_robust"
    rows = [
        [
            name,
            f"{each['logged']:.2%}",
            *(f"{each[k]:.2%} ± {each[f'{k}_interval'][1] - each[k]:.2%}" for k in kinds),
            f"{each['effective_sample_size']:,.1f}",
        ]
        for name, each in (policies | {"even split": figures["even_split"]}).items()
        if each
    ]
    return ["policy", "logged", "IPS", "self-normalised", "doubly robust", "effective size"], rows


def _rate_cells(each: dict[str, Any]) -> list[str]:
    interval = "{:.1%} to {:.1%}".format(*each["interval"])
    return [f"{each['attempts']:,}", f"{each['approved']:,}", f"{each['rate']:.1%}", interval]


def backtest_page(name: str, result: Backtest, reading: list[str]) -> Page:
    figures = result.figures
    page = Page(
        f"Backtest of {name}", "An estimate from past payments, not a measurement of live routing."
    )
    title, tone = VERDICTS[figures["verdict"]]
    page.headline(title, f"{figures['reason'][0].upper()}{figures['reason'][1:]}.", tone)
    page.figures(
        {
            "payments": f"{figures['payments']:,}",
            "acquirers": str(len(figures["acquirers"])),
            "of payments can be compared": f"{figures['compared_share']:.0%}",
        }
    )
    if figures["strategies"]:
        _add_gains(page, figures)
    if figures["even_split"]:
        page.section(
            "From the logged probabilities",
            "Approval rates, with 95% intervals. Trust them only where the effective size is "
            "large.",
        )
        page.table(*weighted_table(figures))
    _add_acquirers(page, figures)
    _add_segments(page, figures)
    add_incidents(page, figures["incidents"])
    if result.profile:
        add_profile(page, *result.profile)
    page.section("What this assumes")
    page.bullets(figures["assumptions"])
    page.section("How the file was read")
    page.bullets([*reading, f"Retries: {figures['retry_rule']}."])
    return page


def _add_gains(page: Page, figures: dict[str, Any]) -> None:
    page.section(
        "What each strategy would have gained",
        "Over the routing in the log, in points of first-attempt approval rate. The verdict is the "
        "default strategy's alone: the best of many estimates is partly luck.",
    )
    gains = figures["strategies"]
    with page.plot(
        "Gains with 95% intervals, and the default strategy's as it learns", 1, 2, 3.6
    ) as axes:
        _whiskers(
            axes[0],
            {name: (each["gain_points"], *each["interval"]) for name, each in gains.items()},
        )
        axes[0].axvline(0, color=COLOURS[-2], linewidth=0.8)
        axes[0].set_xlabel("points")
        axes[1].plot([0, *gains[strategies.DEFAULT]["by_period"]])
        axes[1].set(xlabel="period", ylabel="extra approvals so far")
    page.table(*gain_table(figures))


def _add_acquirers(page: Page, figures: dict[str, Any]) -> None:
    page.section(
        "Acquirers", "All attempts. Raw rates mix different traffic, so they are no ranking."
    )
    shown = list(figures["acquirers"].items())[:_MOST_PLOTTED]
    with page.plot("Approval rates with 95% intervals", height=0.9 + 0.22 * len(shown)) as axes:
        _whiskers(
            axes, {name: 100 * np.array([each["rate"], *each["interval"]]) for name, each in shown}
        )
        axes.set_xlabel("approved, %")
    page.table(*acquirer_table(figures))
    if figures["not_comparable"]:
        page.section(
            "Where acquirers cannot be compared",
            "Hardly any like payments went to another acquirer.",
        )
        rows = (
            [e["acquirer"], e["where"], f"{e['attempts']:,}"] for e in figures["not_comparable"]
        )
        page.table(["acquirer", "where", "first attempts"], rows)


def _add_segments(page: Page, figures: dict[str, Any]) -> None:
    for field, rows in groupby(figures["segments"], lambda row: row["field"]):
        page.section(
            f"By {figures['mapping'][field]}",
            "First attempts. p is the two-proportion test against the busiest acquirer; among this "
            "many rows, some small values arise by chance.",
        )
        page.table(
            [
                "value",
                "acquirer",
                "attempts",
                "approved",
                "rate",
                "95% interval",
                "p",
                "comparable",
            ],
            (
                [r["value"], r["acquirer"], *_rate_cells(r), _p(r), f"{r['compared_share']:.0%}"]
                for r in rows
            ),
        )


def _p(row: dict[str, Any]) -> str:
    if row["p_value"] is None or not row["comparable"]:
        return "-"
    return "<0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.3f}"


def _whiskers(axes: Any, values: dict[str, Any]) -> None:
    middle, low, high = np.array(list(values.values())).T
    axes.errorbar(
        middle,
        range(len(values)),
        xerr=np.abs([middle - low, high - middle]),
        fmt="o",
        markersize=4,
    )
    axes.set_yticks(range(len(values)), map(label, values))
    axes.set_ylim(len(values) - 0.5, -0.5)
