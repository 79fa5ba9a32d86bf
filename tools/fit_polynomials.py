"""Derives the polynomials of the vectorised math functions. Needs mpmath.

usage: fit_polynomials.py > lowering/coefficients.h
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import mpmath as mp

mp.mp.dps = 50
Function = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    target: Function
    weight: Function  # turns an error of the polynomial into the error that matters
    low: mp.mpf
    high: mp.mpf
    degree: int


def remez(fit: Fit, points: int = 600) -> tuple[list[mp.mpf], mp.mpf]:
    """The minimax coefficients, constant term first, and their largest weighted error."""
    middle, half = (fit.high + fit.low) / 2, (fit.high - fit.low) / 2
    grid = [middle - half * mp.cos(mp.pi * (i + 0.5) / points) for i in range(points)]
    targets = [fit.target(x) for x in grid]
    weights = [abs(fit.weight(x)) for x in grid]
    count = fit.degree + 2
    nodes = [(2 * i + 1) * points // (2 * count) for i in range(count)]
    for _ in range(12):
        rows = [
            [grid[n] ** k for k in range(count - 1)] + [(-1) ** i / weights[n]]
            for i, n in enumerate(nodes)
        ]
        coefficients = list(mp.lu_solve(rows, [targets[n] for n in nodes]))[:-1]
        errors = [
            (sum(c * x**k for k, c in enumerate(coefficients)) - target) * weight
            for x, target, weight in zip(grid, targets, weights, strict=True)
        ]
        runs = groupby(enumerate(errors), key=lambda entry: entry[1] > 0)
        nodes = [max(run, key=lambda entry: abs(entry[1]))[0] for _, run in runs]
        while len(nodes) > count:
            nodes.pop(0 if abs(errors[nodes[0]]) < abs(errors[nodes[-1]]) else -1)
    return coefficients, max(map(abs, errors))


def exp_fit(name: str, degree: int) -> Fit:
    edge = mp.log(2) / 2 * 1.001
    return Fit(
        name,
        "expm1(r) = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: 1 / (1 + r / 2) / 3,
        -edge,
        edge,
        degree,
    )


def log_fit(name: str, degree: int) -> Fit:
    return Fit(
        name,
        "2 atanh(s) = 2s + s z P(z), z = s^2",
        lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z,
        lambda z: z / 2,
        0,
        (3 - 2 * mp.sqrt(2)) ** 2 * 1.001,
        degree,
    )


def tanh_fit(name: str, degree: int) -> Fit:
    return Fit(
        name,
        "tanh(r) = r + r z P(z), z = r^2",
        lambda z: (mp.tanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z,
        0,
        (mp.log(2) / 4) ** 2 * 1.001,
        degree,
    )


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    x = 2 / t - 2
    return mp.erfc(x) * mp.exp(x * x) / t


FITS = [
    exp_fit("exp_single", 4),
    exp_fit("exp_double", 10),
    log_fit("log_single", 2),
    log_fit("log_for_power", 3),
    log_fit("log_double", 6),
    tanh_fit("tanh_single", 2),
    tanh_fit("tanh_double", 6),
    Fit(
        "sine",
        "sin(r) = r + r z P(z), z = r^2",
        lambda z: (mp.sin(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / mp.sin(mp.sqrt(z)),
        0,
        (mp.pi / 2) ** 2 * 1.001,
        4,
    ),
    Fit(
        "arctangent",
        "atan(q) = q P(q^2), q <= 1",
        lambda z: mp.atan(mp.sqrt(z)) / mp.sqrt(z),
        lambda z: mp.sqrt(z) / mp.atan(mp.sqrt(z)),
        0,
        1,
        8,
    ),
    Fit(
        "erf_near_zero",
        "erf(x) = x + x P(x^2), x <= 1",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        0,
        1,
        6,
    ),
    Fit(
        "erf_tail",
        "erfc(2.5 + t) = P(t), |t| <= 1.5",
        lambda t: mp.erfc(2.5 + t),
        lambda _: 1,
        -1.5,
        1.5,
        14,
    ),
    Fit(
        "erfc_scaled",
        "erfc(x) = exp(-x^2) t P(t), t = 2 / (2 + x), x <= 10.5",
        scaled_erfc,
        lambda t: 1 / scaled_erfc(t),
        2 / mp.mpf(12.5),
        1,
        9,
    ),
]


def main() -> None:
    print("// Written by tools/fit_polynomials.py. Constant terms come first.")
    print("#pragma once\n\n#include <array>\n\n// clang-format off")
    print("namespace stride0::coefficients {")
    for fit in FITS:
        coefficients, error = remez(fit)
        print(f"\n// {fit.meaning}; error {float(error):.1e}")
        print(f"constexpr std::array {fit.name} = {{")
        for coefficient in coefficients:
            print(f"    {float(coefficient).hex()},")
        print("};")
    print("\n}  // namespace stride0::coefficients")


if __name__ == "__main__":
    main()
