"""One machine's queue, simulated: requests arrive at random, and each free worker takes the oldest."""

from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import simpy

REQUESTS = 10_000  # p99 then varies by about 5% from seed to seed, at 60% of the capacity
_SEED = 0  # every plan meets the same requests, so that chance does not rank them


@dataclass(frozen=True)
class Service:
    shares: Sequence[float]
    """Of each kind of request."""
    run_ms: npt.NDArray[np.float64]
    """By kind and by batch size, from 1 to the largest. A batch takes as long as one of its slowest kind."""
    spread: float
    """A run's standard deviation, as a share of its time."""
    slowdowns: Sequence[float]
    """With one worker busy, with two, and so on to all."""

    @property
    def capacity(self) -> float:
        """The requests a second that it serves with every worker busy, and every batch full."""
        batch, order = self.run_ms.shape[1], self.run_ms[:, -1].argsort()
        is_slowest = np.diff(np.cumsum([0, *np.take(self.shares, order)]) ** batch)
        return float(
            1e3 * len(self.slowdowns) * batch / (is_slowest @ self.run_ms[order, -1] * self.slowdowns[-1])
        )


def arrivals(shares: Sequence[float], rate: float, requests: int) -> tuple[list[float], list[int]]:
    """The milliseconds before each request, and its kind."""
    random = np.random.default_rng(_SEED)
    return random.exponential(1e3 / rate, requests).tolist(), random.choice(
        len(shares), requests, p=shares
    ).tolist()


def latencies_ms(service: Service, rate: float, requests: int = REQUESTS) -> npt.NDArray[np.float64]:
    """At a `rate` of so many requests a second."""
    random, clock = np.random.default_rng(_SEED + 1), simpy.Environment()
    gaps, kinds = arrivals(service.shares, rate, requests)
    noise = iter(random.lognormal(-(service.spread**2) / 2, service.spread, requests).tolist())
    run_ms, most = service.run_ms.tolist(), service.run_ms.shape[1]
    waiting, latencies, busy = deque[tuple[float, int]](), list[float](), 0

    def work() -> Generator[simpy.Event, None, None]:
        nonlocal busy
        while waiting:
            batch = [waiting.popleft() for _ in range(min(most, len(waiting)))]
            alone_ms = max(run_ms[kind][len(batch) - 1] for _, kind in batch)
            yield clock.timeout(alone_ms * service.slowdowns[busy - 1] * next(noise))
            latencies.extend(clock.now - arrived for arrived, _ in batch)
        busy -= 1

    def arrive() -> Generator[simpy.Event, None, None]:
        nonlocal busy
        for gap, kind in zip(gaps, kinds, strict=True):
            yield clock.timeout(gap)
            waiting.append((clock.now, kind))
            if busy < len(service.slowdowns):
                busy += 1
                clock.process(work())

    clock.process(arrive())
    clock.run()
    return np.array(latencies)
