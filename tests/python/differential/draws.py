"""Random choices that can be replayed, and made simpler for as long as a failure remains."""

import random


class Draws:
    """Gives `script`, and then zeros; or else random numbers. Zero is the simplest choice."""

    def __init__(self, seed=None, script=()):
        self._random = None if seed is None else random.Random(seed)
        self._script = iter(script)
        self.made = []

    def below(self, count):
        number = self._random.randrange(count) if self._random else next(self._script, 0)
        self.made.append(min(number, count - 1))
        return self.made[-1]

    def between(self, least, most):
        return least + self.below(most - least + 1)

    def pick(self, options):
        return list(options)[self.below(len(options))]

    def one_in(self, count):
        return self.below(count) == count - 1

    def order(self, count):
        left = list(range(count))
        return [left.pop(self.below(len(left))) for _ in range(count)]


def shrink(script, fails, tries=400):
    """The simplest script found that `fails`, which takes a Draws."""

    def simpler(i):
        yield from (script[:i] + script[i + gap :] for gap in (8, 3, 1))
        for number in sorted({0, script[i] // 2, script[i] - 1} - {-1, script[i]}):
            yield [*script[:i], number, *script[i + 1 :]]

    place = 0
    while place < len(script) and tries > 0:
        for candidate in simpler(place):
            draws, tries = Draws(script=candidate), tries - 1
            if fails(draws) and (len(draws.made), draws.made) < (len(script), script):
                script = draws.made
                break
        else:
            place += 1
    return script
