"""Draws the files that `race.py --save` wrote: chart.py OUTPUT.svg RESULTS.json..."""

import json
import sys
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt


def main() -> None:
    runs = [json.loads(Path(path).read_text()) for path in sys.argv[2:]]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "race"})
    figure, panels = plt.subplots(1, len(runs), figsize=(4.5 * len(runs) + 1, 5.5), sharey=True, squeeze=False)
    for panel, run in zip(panels[0], runs, strict=True):
        for row, ratios in enumerate(run["ratios"].values()):
            panel.plot(list(ratios.values()), [row] * len(ratios), ".", color="#8aa8c8")
            panel.plot(geometric_mean(ratios.values()), row, "D", color="#14375c")
        panel.set_xscale("log", base=2)
        panel.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5", "1", "2", "4", "8", "16"])
        panel.set_yticks(range(len(run["ratios"])), run["ratios"])
        panel.set(title=f"{run['threads']} thread(s)", xlabel="speed over the fastest peer (dots: operands)")
        panel.axvline(1, color="#b03030", linewidth=1)
        panel.grid(axis="x", alpha=0.3)
    panels[0][0].invert_yaxis()
    figure.savefig(sys.argv[1], bbox_inches="tight", metadata={"Date": None, "Creator": None})


main()
