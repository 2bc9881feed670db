"""Save the figures of the guide's examples, and the README's chart, here as compact SVG."""

import contextlib
import io
import re
import runpy
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

IMAGES = Path(__file__).resolve().parent
FIGURES = {
    "clusters": ["clusters"],
    "sine": ["sine"],
    "circle": ["circle"],
    "credit": ["credit", "credit_tree"],
}
# The background stays transparent, and these read on white and on near black alike.
GREY, BLUE = "#7a7a7a", "#2f7fd8"


def compact_svg(figure: Figure) -> str:
    """Return the figure with text as text, no date, and coordinates to a tenth of a point."""
    buffer = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpuforest"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    svg = re.sub(r"<metadata>.*?</metadata>", "", buffer.getvalue(), flags=re.DOTALL)
    svg = re.sub(r"font-family: [^;\"]*", "font-family: DejaVu Sans, Verdana, sans-serif", svg)
    svg = re.sub(r' (?:d|x|y)="[^"]*"', _round_numbers, svg)
    # Each marker repeats a style that its group can hold once.
    svg = re.sub(r"(<g clip-path=[^>]*)(>(?:\s*<use [^>]*>)+)", _share_style, svg)
    for number, name in enumerate(re.findall(r'id="([mp][0-9a-f]{10})"', svg)):
        svg = svg.replace(name, f"m{number}")
    svg = svg.replace("xlink:href", "href")
    return re.sub(r"\s+", " ", svg).replace("> <", "><") + "\n"


def _round_numbers(attribute: re.Match[str]) -> str:
    return re.sub(r"\d+\.\d+", lambda number: f"{round(float(number[0]), 1):g}", attribute[0])


def _share_style(group: re.Match[str]) -> str:
    styles = set(re.findall(r' style="[^"]*"', group[2]))
    if len(styles) != 1:
        return group[0]
    style = styles.pop()
    return group[1] + style + group[2].replace(style, "")


def fit_times() -> dict[str, dict[str, str]]:
    """Return each library's time on each table, as the benchmarks page writes it."""
    page = (IMAGES.parent / "benchmarks.md").read_text(encoding="utf-8")
    table = re.findall(r"^\| Data \| scikit-learn \| gpuforest, CPU .*?\n\n", page, re.M | re.S)[0]
    header, _, *rows = (line.strip("| ").split(" | ") for line in table.strip().splitlines())
    return {row[0]: dict(zip(header[1:4], row[1:4], strict=True)) for row in rows}


@plt.rc_context({"text.color": GREY, "xtick.color": GREY, "ytick.color": GREY, "font.size": 10})
def speed_chart() -> Figure:
    """Draw the times as bars on one linear axis that starts at zero."""
    times = fit_times()
    figure = Figure((6.4, 3.1), facecolor="none", layout="constrained")
    for axes, (data, cells) in zip(
        figure.subplots(len(times), sharex=True), times.items(), strict=True
    ):
        seconds = [
            float(cell.split()[0]) / (1000 if "ms" in cell else 1) for cell in cells.values()
        ]
        bars = axes.barh(list(cells), seconds, 0.7, color=[GREY, BLUE, BLUE])
        axes.bar_label(bars, list(cells.values()), padding=4)
        axes.set_title(data, loc="left", fontsize=10, fontweight="bold")
        axes.set_frame_on(False)
        axes.tick_params(length=0)
        axes.margins(x=0.12)
        axes.invert_yaxis()
    axes.set_xlabel("Seconds to fit 100 full trees, on 16 Xeon cores or one H100", color=GREY)
    return figure


def main() -> None:
    (IMAGES / "speed.svg").write_text(compact_svg(speed_chart()), encoding="utf-8")
    for example, names in FIGURES.items():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            path = IMAGES.parents[1] / "examples" / f"{example}.py"
            runpy.run_path(str(path), run_name="__main__")
        for name, number in zip(names, plt.get_fignums(), strict=True):
            (IMAGES / f"{name}.svg").write_text(compact_svg(plt.figure(number)), encoding="utf-8")
        plt.close("all")


if __name__ == "__main__":
    main()
