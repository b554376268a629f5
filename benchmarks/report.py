"""Sweep every workload from 1 element to 100M, and rewrite the figures of docs/performance.md."""

import argparse
import os
import platform
import re
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from tables import head, row, short

import pxops as px
from pxops._cli._bench import seconds_per_call, setting
from pxops._cli._workloads import WORKLOADS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
START, END = "<!-- report: start -->", "<!-- report: end -->"
CHARTED = (
    "where",
    "masked_select",
    "masked_select_grad",
    "masked_mean",
    "flatnonzero",
    "stack",
    "diag_embed",
)
# Two runs of one call differ by about this much, so a smaller gain is not called a win.
LEAST_WIN = 1.1


def sweep(sizes, seconds):
    """NumPy's time over pxops's, as thread limit -> workload -> one ratio for each size."""
    limits = dict.fromkeys((1, px.get_num_threads()))
    ratios = {limit: {name: [] for name in WORKLOADS} for limit in limits}
    for name, workload in WORKLOADS.items():
        for size in sizes:
            arguments = workload.arguments(size)
            ours, theirs = partial(workload.pxops, *arguments), partial(workload.numpy, *arguments)
            if not workload.agrees(ours(), theirs()):
                raise SystemExit(f"{name} differs from NumPy at {size} elements")
            numpy_time = seconds_per_call(theirs, seconds)
            for limit in limits:
                px.set_num_threads(limit)
                ratios[limit][name].append(numpy_time / seconds_per_call(ours, seconds))
        print(f"{name:21}", *(f"{ratio:6.2f}" for ratio in ratios[max(limits)][name]), flush=True)
    return ratios


def means(by_name):
    return [geometric_mean(column) for column in zip(*by_name.values(), strict=True)]


def threads(limit):
    return "One thread" if limit == 1 else f"{limit} threads"


def figure(ratio):
    return f"{ratio:.2f}" if ratio < LEAST_WIN else f"{ratio:.1f}"


def machine():
    cpuinfo, processor = Path("/proc/cpuinfo"), platform.processor()
    if cpuinfo.exists():
        fields = dict(re.findall(r"^(.+?)\s*: (.+)$", cpuinfo.read_text(), re.MULTILINE))
        processor = fields.get("model name", processor)
        if "cpu family" in fields:
            processor += f" (family {fields['cpu family']}, model {fields['model']})"
    caches = sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"))
    facts = [
        processor,
        f"{os.cpu_count()} logical CPUs",
        caches and f"{caches[-1].read_text().strip()}iB of last-level cache".replace("K", " K"),
        f"{platform.system()} {platform.machine()}",
        f"Python {platform.python_version()}",
        setting(),
    ]
    return ", ".join(filter(None, facts))


def table(ratios, sizes):
    """The charted workloads on all threads, and the mean of all workloads for each limit."""
    lines = [head("Workload", "Case", *map(short, sizes), labels=2)]
    for name in CHARTED:
        own = map(figure, ratios[max(ratios)][name])
        lines.append(row(f"`{name}`", WORKLOADS[name].summary, *own))
    for limit, by_name in reversed(ratios.items()):
        own = (f"**{figure(mean)}**" for mean in means(by_name))
        lines.append(row(f"**Geometric mean of all {len(by_name)}**", threads(limit), *own))
    return "\n".join(lines)


def losses(by_name, sizes):
    """One line for each workload that has a ratio under 1 at some size."""
    lines = []
    for name, ratios in by_name.items():
        lost = [(size, ratio) for size, ratio in zip(sizes, ratios, strict=True) if ratio < 1]
        if lost:
            listed = ", ".join(short(size) for size, _ in lost)
            lines.append(row(f"`{name}`", listed, figure(min(ratios))))
    titles = head("Workload", "Sizes that lose", "Least ratio", labels=2)
    return "\n".join([titles, *lines]) if lines else "Every ratio is at least 1."


def draw(ratios, sizes, path):
    chart = Figure(figsize=(10, 4.4), layout="constrained")
    panels = chart.subplots(1, len(ratios), sharey=True, squeeze=False)[0]
    for panel, (limit, by_name) in zip(panels, ratios.items(), strict=True):
        panel.axhline(1, color="black", linewidth=0.8)
        for name, line in by_name.items():
            if name in CHARTED:
                panel.plot(sizes, line, marker=".", label=name)
            else:
                panel.plot(sizes, line, color="0.85", linewidth=0.8, zorder=1)
        label = f"geometric mean of all {len(by_name)}"
        panel.plot(sizes, means(by_name), color="black", linewidth=2.5, label=label)
        panel.set(title=threads(limit), xlabel="Elements", xscale="log")
        panel.set_yscale("log", base=2)
        panel.set_xticks(sizes, map(short, sizes))
        panel.yaxis.set_major_locator(LogLocator(base=2, numticks=20))
        panel.yaxis.set_major_formatter(lambda y, _: f"{y:g}" if y >= 1 else f"1/{1 / y:g}")
        panel.minorticks_off()
    panels[0].set_ylabel("Times as fast as NumPy")
    chart.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    # Text stays text, and nothing in the file depends on the run but the figures.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pxops"}):
        chart.savefig(path, metadata={"Date": None, "Creator": None})


def section(ratios, sizes, chart):
    parts = [f"{machine()}.", f"![Ratio to NumPy against size]({chart.name})"]
    parts += [table(ratios, sizes), "### Where pxops does not win"]
    return "\n\n".join([*parts, losses(ratios[max(ratios)], sizes)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--page", type=Path, default=PAGE, help="the chart goes beside it")
    parser.add_argument("--digits", type=int, default=8, help="the largest size is 10**DIGITS")
    parser.add_argument("--seconds", type=float, default=0.15, help="for each timing")
    options = parser.parse_args()
    marked = re.compile(f"{START}.*{END}", re.DOTALL)
    if not options.page.is_file() or not marked.search(options.page.read_text("utf-8")):
        parser.error(f"{options.page} is not a page with {START} and {END}")

    sizes = [10**digits for digits in range(options.digits + 1)]
    print(" " * 21, *(f"{short(size):>6}" for size in sizes))
    ratios, chart = sweep(sizes, options.seconds), options.page.with_suffix(".svg")
    draw(ratios, sizes, chart)
    figures = f"{START}\n{section(ratios, sizes, chart)}\n{END}"
    options.page.write_text(marked.sub(lambda _: figures, options.page.read_text("utf-8")), "utf-8")
    print(f"Wrote {options.page} and {chart}")


if __name__ == "__main__":
    main()
