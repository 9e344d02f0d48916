"""How often a 95% interval covers the truth, in simulated studies whose patches are correlated within patients.

python -m benchmarks.interval_coverage
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from histoloop.metrics import Tallies
from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.study import priorities
from histoloop_server.orchestrator.study.intervals import intervals

STUDIES = 500
_POPULATION = 20_000


@dataclass(frozen=True)
class World:
    """Patients differ in size, in their mix of classes, in how hard they are, and in which way the model leans."""

    patients: int
    reads: int
    prevalence: tuple[float, ...] = (0.45, 0.3, 0.18, 0.07)
    skill: float = 2.2
    spread: float = 0.6

    def draw(self, patients: int, rng: np.random.Generator) -> tuple[Integers, Floats, Integers]:
        """Each patch's class, probabilities and patient."""
        count = len(self.prevalence)
        cases = np.repeat(np.arange(patients), np.ceil(rng.lognormal(4.5, 0.6, patients)).astype(int))
        mixes = rng.dirichlet(8 * np.array(self.prevalence), patients).cumsum(axis=1)
        truth = np.minimum((rng.random((len(cases), 1)) > mixes[cases]).sum(axis=1), count - 1)
        logits = rng.normal(size=(len(cases), count)) + rng.normal(0, self.spread / 2, (patients, count))[cases]
        logits[np.arange(len(cases)), truth] += rng.normal(self.skill, self.spread, patients)[cases]
        odds = np.exp(1.5 * logits)
        return truth, odds / odds.sum(axis=1, keepdims=True), cases


WORLDS = {
    "30 patients, 600 reads": World(30, 600),
    "10 patients, 300 reads": World(10, 300),
    "100 patients, 500 reads": World(100, 500),
    "20 very unlike patients, 1,000 reads": World(20, 1000, spread=1.2),
    "30 patients, 600 reads, two classes, 96% right": World(30, 600, (0.85, 0.15), 2.8),
}


def coverage(world: World, seed: int = 0, by_patient: bool = True) -> dict[tuple[str, int | None], float]:
    """For each measure, and its class if it has one. Without `by_patient`, the patches are resampled one by one."""
    rng, order = np.random.default_rng(seed), range(len(world.prevalence))
    truth, probabilities, cases = world.draw(_POPULATION, rng)
    everyone = Tallies(truth, probabilities, np.ones(len(truth)), np.zeros_like(cases))
    real = {each[:2]: each.value for each in intervals(everyone, order, rng)}
    hits = defaultdict(list)
    for _ in range(STUDIES):
        truth, probabilities, cases = world.draw(world.patients, rng)
        rates = priorities.rates(cases, probabilities.argmax(axis=1), np.zeros(len(cases), bool))
        turns = np.append(priorities.turns(rates, rng), np.inf)
        *read, following = np.argsort(turns)[: world.reads + 1]
        weights = 1 / priorities.probabilities(rates[read], turns[following])
        units = np.unique(cases[read] if by_patient else read, return_inverse=True)[1]
        for each in intervals(Tallies(truth[read], probabilities[read], weights, units), order, rng):
            if each.low is not None and each.high is not None:
                hits[each[:2]].append(each.low <= real[each[:2]] <= each.high)
    return {key: float(np.mean(own)) for key, own in hits.items()}


def main() -> None:
    for name, world in WORLDS.items():
        found = defaultdict(list)
        for (metric, target), share in coverage(world).items():
            found[metric if target is None else f"class {metric}"].append(f"{100 * share:.1f}")
        print(name, *(f"  {metric}: {', '.join(shares)}" for metric, shares in found.items()), sep="\n", flush=True)
    naive = coverage(WORLDS["20 very unlike patients, 1,000 reads"], by_patient=False)["balanced_accuracy", None]
    print(f"Resampling the very unlike patients' patches one by one: balanced_accuracy {100 * naive:.1f}")


if __name__ == "__main__":
    main()
