"""Axes. A place on one is a percentage, so a plot stretches to any width and its text does not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from harness import text

_SMALLEST, _LARGEST = 1e-6, 1e15
_MOST_TICKS = 6


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    marked: tuple[float, ...]
    log: bool = False

    def at(self, value: float) -> float:
        """From 0 to 100. A value beyond an end is drawn at that end."""
        scale = math.log if self.log else float
        low, high = scale(self.low), scale(self.high)
        inside = scale(_within(value, self.low, self.high))
        return round(100 * (inside - low) / (high - low), 2)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.at(value), label(value)) for value in self.marked]


def linear(greatest: float) -> Axis:
    """From zero."""
    high = _within(greatest, 1e-3, _LARGEST)
    step = next(step for step in _round_numbers(high / 10, high) if high / step < _MOST_TICKS - 1)
    return Axis(0, high, tuple(step * n for n in range(int(high / step) + 1)))


def logarithmic(values: Iterable[float]) -> Axis:
    """With room at both ends for a mark and its label."""
    kept = [_within(value, _SMALLEST, _LARGEST) for value in values] or [1]
    room = max(1.5, math.pow(max(kept) / min(kept), 0.1))
    low, high = min(kept) / room, max(kept) * room
    marked = _round_numbers(low, high)
    if len(marked) > _MOST_TICKS:
        marked = _round_numbers(low, high, digits=(1,))
    return Axis(low, high, tuple(marked[:: math.ceil(len(marked) / _MOST_TICKS) or 1]), log=True)


def around_one(ratios: Iterable[float]) -> Axis:
    """Half and double lie equally far from the middle."""
    kept = (_within(ratio, _SMALLEST, _LARGEST) for ratio in ratios)
    furthest = max((max(ratio, 1 / ratio) for ratio in kept), default=1)
    reach = next((each for each in (1.1, 1.25, 1.5, 2, 4, 10) if each >= furthest), 100)
    return Axis(1 / reach, reach, (1 / reach, 1, reach), log=True)


def label(value: float) -> str:
    """Short, whatever the value."""
    return text.figure(value, 3) if value == 0 or 1e-4 <= abs(value) < 1e5 else f"{value:.0e}"


def _round_numbers(low: float, high: float, digits: tuple[int, ...] = (1, 2, 5)) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    numbers = (digit * 10.0**power for power in powers for digit in digits)
    return [number for number in numbers if low <= number <= high]


def _within(value: float, low: float, high: float) -> float:
    return min(value, high) if value > low else low
