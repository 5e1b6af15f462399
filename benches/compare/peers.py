"""Each peer at its best: the search for its graph, its batch size and its way of using the cores."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from compare import engines
from compare.common import Failure, last_line, worst_error
from compare.engines import ORT, Engine, Windows
from compare.files import Graph
from compare.models import Model

T = TypeVar("T")

FIRST_BATCH_TOKENS = 512
LARGEST_BATCH_TOKENS = 16384
# A doubling that gains less than this ends the search.
WORTHWHILE = 1.01
# A search that overran by this much is not repeated for other lengths: in a large model the tokens are what counts.
SLOW_SEARCH_SECONDS = 3
# In parameters. A larger model takes seconds to compile for each shape, and spends its time in matrix products.
LARGEST_STATIC_MODEL = 30_000_000
# Looser than our own limit: it only has to catch a rewritten graph that computes something else.
PEER_ERROR_LIMIT = 1e-3


class Workers:
    """Processes that keep their models loaded. A runtime that crashes takes only these with it."""

    def __init__(self) -> None:
        self.pools: list[ProcessPoolExecutor] = []

    def each(self, count: int, function: Callable[..., T], *arguments: Any) -> list[T]:
        """Call the function in that many processes at once."""
        while len(self.pools) < count:
            self.pools.append(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        try:
            calls = [pool.submit(function, *arguments) for pool in self.pools[:count]]
            return [call.result() for call in calls]
        except Exception as error:
            self.close()
            raise Failure(last_line(error)) from error

    def close(self) -> None:
        while self.pools:
            self.pools.pop().shutdown()


@dataclass(frozen=True)
class Setup:
    graph: Graph
    batch_tokens: int = FIRST_BATCH_TOKENS
    processes: int = 1
    threads: int = 1
    static: bool = False

    def describe(self, windows: Windows) -> str:
        rows = windows.batch(self.batch_tokens)[1] // windows.tokens
        cores = f", {self.processes} processes" if self.processes > 1 else f", {self.threads} threads"
        shapes = ", static shapes" if self.static else ""
        return f"{self.graph.label}{shapes}, batch {rows}{cores if self.processes * self.threads > 1 else ''}"


class Peer:
    """One runtime on the fastest of some graphs, model only, in batches of equal length."""

    def __init__(self, runtime: str, graphs: list[Graph], model: Model) -> None:
        self.runtime = runtime
        self.graphs = graphs
        self.output = model.pooling
        self.may_be_static = runtime != ORT and model.parameters <= LARGEST_STATIC_MODEL
        self.workers = Workers()
        self.chosen: Graph | None = None
        # The last search for a batch size: the tokens of its windows, its result and its duration.
        self.searched: tuple[int, Setup, float] | None = None
        # Why each graph that could not be used was passed over.
        self.rejected: dict[str, str] = {}

    def close(self) -> None:
        self.workers.close()

    def engine(self, setup: Setup) -> Engine:
        return Engine(self.runtime, setup.graph.path, self.output, setup.threads, setup.static)

    def result(self, setup: Setup, windows: Windows) -> np.ndarray:
        """A batch of two, as some rewrites hold only for one."""
        feeds, _ = windows.batch(2 * windows.tokens)
        return self.workers.each(1, engines.result, self.engine(setup), feeds)[0]

    def tokens_per_second(self, setup: Setup, lengths: list[Windows], seconds: float) -> float:
        # Loaded beforehand, so that all the processes then run at once.
        batches = [windows.batch(setup.batch_tokens)[0] for windows in lengths]
        self.workers.each(setup.processes, engines.preload, self.engine(setup), batches)
        arguments = (self.engine(setup), lengths, setup.batch_tokens, seconds)
        return sum(self.workers.each(setup.processes, engines.tokens_per_second, *arguments))

    def choose_graph(self, windows: Windows, expected: dict[str, np.ndarray], seconds: float) -> Graph:
        """Once for a model. `expected` holds the first result of each source graph, which its rewrites must match."""
        if self.chosen:
            return self.chosen
        usable = []
        for graph in self.graphs:
            if graph.label not in self.rejected:
                try:
                    found = self.result(Setup(graph), windows)
                    error = worst_error(found, expected.setdefault(graph.label.split(",")[0], found))
                    if error > PEER_ERROR_LIMIT:
                        raise Failure(f"its result is off by {error:.1e}")
                    usable.append(graph)
                except Failure as failure:
                    self.rejected[graph.label] = str(failure)
        if not usable:
            raise Failure("it runs none of the graphs")
        if len(usable) > 1:
            usable.sort(key=lambda graph: -self.tokens_per_second(Setup(graph), [windows], 2 * seconds))
        self.chosen = usable[0]
        return self.chosen

    def best_batch(self, graph: Graph, windows: Windows, seconds: float) -> Setup:
        if self.searched:
            tokens, setup, duration = self.searched
            if tokens == windows.tokens or duration > SLOW_SEARCH_SECONDS + 6 * seconds:
                return setup
        start = time.perf_counter()
        setup = self.search_batch(graph, windows, seconds)
        self.searched = (windows.tokens, setup, time.perf_counter() - start)
        return setup

    def search_batch(self, graph: Graph, windows: Windows, seconds: float) -> Setup:
        """Double the batch while that pays; if it never does, halve it."""
        rates: dict[int, float] = {}

        def rate(tokens: int) -> float:
            if tokens not in rates:
                rates[tokens] = self.tokens_per_second(Setup(graph, tokens), [windows], seconds)
            return rates[tokens]

        first = best = windows.batch(FIRST_BATCH_TOKENS)[1]
        while 2 * best <= LARGEST_BATCH_TOKENS and rate(best) * WORTHWHILE < rate(2 * best):
            best *= 2
        while windows.tokens < best <= first and rate(best) * WORTHWHILE < rate(half := windows.batch(best // 2)[1]):
            best = half
        setup = Setup(graph, max(rates, key=rate))
        static = replace(setup, static=True)
        if self.may_be_static and self.tokens_per_second(static, [windows], seconds) > max(rates.values()):
            return static
        return setup

    def best_on_cores(self, single: Setup, cores: int, windows: Windows, seconds: float) -> Setup:
        """A process on each core, or one process whose threads share each batch."""
        if cores == 1:
            return single
        setups = [
            replace(single, processes=cores),
            replace(single, threads=cores, batch_tokens=single.batch_tokens * cores),
        ]
        return max(setups, key=lambda setup: self.tokens_per_second(setup, [windows], seconds))
