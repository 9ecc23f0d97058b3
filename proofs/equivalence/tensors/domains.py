"""The sets of integer points that sums and extremes range over."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final, NamedTuple

from .integers import Integer, coefficient, divided, named, names_of, substituted, variables_of
from .scope import Scope

# The name of every variable that a reduction binds starts with this.
BOUND: Final = "#"


def is_bound(value: Integer) -> bool:
    return any(name.startswith(BOUND) for name in names_of(value))


class Domain(NamedTuple):
    """The values of the variables at which no bound is negative."""

    variables: tuple[str, ...] = ()
    bounds: tuple[Integer, ...] = ()

    def joined(self, *others: Domain) -> Domain:
        variables = (name for each in (self, *others) for name in each.variables)
        bounds = (bound for each in (self, *others) for bound in each.bounds)
        return Domain(tuple(dict.fromkeys(variables)), tuple(dict.fromkeys(bounds)))

    def without(self, name: str) -> Domain:
        """With neither the variable nor the bounds that mention it."""
        bounds = tuple(each for each in self.bounds if name not in names_of(each))
        return Domain(tuple(each for each in self.variables if each != name), bounds)

    def limits(self, name: str) -> tuple[list[Integer], list[Integer]]:
        """The lowest and the highest values of a variable, by the bounds in which its factor is 1 or -1."""
        slopes = [(each, coefficient(each, name)) for each in self.bounds if name in names_of(each)]
        lows = [named(name) - each for each, slope in slopes if slope == 1]
        return lows, [each + named(name) for each, slope in slopes if slope == -1]

    def range_of(self, name: str) -> tuple[Integer, Integer] | None:
        """Where a variable starts and stops, if it has no other bound and these depend on no variable."""
        lows, highs = self.limits(name)
        if len(lows) == len(highs) == 1 and len(self.without(name).bounds) == len(self.bounds) - 2:
            is_alone = (names_of(lows[0]) | names_of(highs[0])).isdisjoint(self.variables)
            return (lows[0], highs[0] + 1) if is_alone else None
        return None

    def has_points(self, scope: Scope) -> bool:
        """Whether it surely does. Only a box is recognised."""
        ranges = [self.range_of(name) for name in self.variables]
        is_box = len(self.bounds) == 2 * len(ranges)
        return is_box and all(each and scope.is_natural(each[1] - each[0] - 1) for each in ranges)

    def tidied(self, scope: Scope) -> Domain | None:
        """The same points by the plainest bounds, or None if there are surely none."""
        inside = scope.assuming(self.bounds)
        if inside.is_empty():
            return None
        bounds = dict.fromkeys((*self.bounds, *filter(inside.is_natural, self._plainer_bounds())))
        for bound in sorted(bounds, key=lambda x: (-len(variables_of(x) & {*self.variables}), str(x))):
            if scope.assuming(each for each in bounds if each != bound).is_natural(bound):
                del bounds[bound]
        return Domain(self.variables, tuple(bounds))

    def _plainer_bounds(self) -> Iterator[Integer]:
        """Guesses at bounds on one variable: from `0 <= 100 a + b < 400`, that `0 <= a < 4`."""
        for bound in self.bounds:
            mentioned = [name for name in self.variables if name in names_of(bound)]
            rest = substituted(bound, dict.fromkeys(mentioned, 0))
            for name in mentioned:
                slope = coefficient(bound, name)
                if slope and not is_bound(slope) and (len(mentioned) > 1 or slope not in (1, -1)):
                    yield named(name) + divided(rest, slope)[0]
                    yield divided(rest + 1, slope * -1)[0] - 1 - named(name)
                    yield divided(rest, slope * -1)[0] - named(name)
