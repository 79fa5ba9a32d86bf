"""Draws the ratios that race_programs.py prints, as the README shows them.

usage: race_programs.py NPBENCH | plot.py > docs/npbench.svg
"""

import math
import re
import sys
from html import escape

STEP, LEFT, TOP, HEIGHT, LABELS = 15, 44, 30, 220, 135
TICKS = (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)


def height_of(ratio: float) -> float:
    """A bar beyond the ticks is cut off."""
    part = math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return TOP + HEIGHT * (1 - min(max(part, 0), 1))


def main() -> None:
    lines = re.findall(r"^(\w+) +first call.* x([\d.]+)$", sys.stdin.read(), re.MULTILINE)
    ratios = sorted((float(ratio), name) for name, ratio in lines)
    right = LEFT + STEP * len(ratios)
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {right + 8} {TOP + HEIGHT + LABELS}"'
        ' font-family="sans-serif" font-size="10"><rect width="100%" height="100%" fill="white"/>'
        f'<text x="{LEFT}" y="16" font-size="13">Speed over jax.jit; higher is better</text>'
    )
    for tick in TICKS:
        y = height_of(tick)
        print(f'<path d="M{LEFT} {y}H{right}" stroke="{"#555" if tick == 1 else "#ddd"}"/>')
        print(f'<text x="{LEFT - 5}" y="{y + 3}" text-anchor="end">{tick}x</text>')
    for place, (ratio, name) in enumerate(ratios):
        x, colour = LEFT + STEP * (place + 0.5), "#1f57b8" if ratio >= 1 else "#c2410c"
        bar = f"M{x} {height_of(1)}V{height_of(ratio):.1f}"
        print(f'<path d="{bar}" stroke="{colour}" stroke-width="{STEP - 4}"/>')
        turned = f"translate({x + 3} {TOP + HEIGHT + 6}) rotate(-90)"
        print(f'<text transform="{turned}" text-anchor="end">{escape(name)}</text>')
    print("</svg>")


if __name__ == "__main__":
    main()
