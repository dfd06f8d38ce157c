"""Each benchmark, tiny and on one side only. A benchmark raises unless its work was really done."""

import pytest

from benchmarks import (
    advice,
    cold_start,
    contenders,
    drain,
    fleet,
    history,
    isolation,
    large_cluster,
    latency,
    placement,
    throttles,
    throughput,
    writes,
)
from benchmarks.figures import Bar, Figure, WorkNotDone, ratio


def samples(figures):
    return {figure.label: figure.samples for figure in figures}


async def test_a_burst_creates_every_pool():
    size = throughput.Size(creates=6, clusters=2, at_a_time=3)

    assert (await throughput.burst(contenders.poolwright, size)).per_second > 0


async def test_each_lone_request_reaches_the_backend_after_it_was_sent():
    (delays,) = await latency.delays_ms(latency.Size(requests=2), contenders.poolwright)

    assert [delay > 0 for delay in delays] == [True, True]


@pytest.mark.parametrize(("start_first", "fewest_ready"), [(True, 3), (False, 2)])
async def test_a_drain_is_timed_until_its_last_pod_has_moved(small_kube, start_first, fewest_ready):
    case = drain.Case(nodes=2, pods=3, ready_after=0.2, our_runs=1, start_first=start_first)

    seconds, fewest = await drain.time_move(small_kube, case, drain.with_poolwright)

    assert (
        seconds > (case.pods - 1) * case.ready_after
    )  # Surge and budget both allow one at a time.
    assert fewest == fewest_ready


async def test_the_writes_of_simple_operations_are_counted():
    figures = await writes.measure(writes.Size(pools=1, polls=2))

    assert samples(figures)["AKS: backend writes"] == [1, 1, 1]
    assert min(samples(figures)["ARO HCP: store writes"]) == 4


async def test_creates_succeed_under_throttles():
    figures = await throttles.measure(throttles.Size(creates=4, clusters=2, seeds=1))

    assert samples(figures)["Creates that succeeded"] == [4]


async def test_operations_are_timed_beside_each_trouble():
    size = isolation.Size(healthy=2, stuck=2, backend_seconds=0.1, rounds=1)

    figures = await isolation.measure(size)

    assert samples(figures)["An operation with no trouble anywhere"][0] > size.backend_seconds


async def test_both_fleets_are_changed():
    figures = await fleet.measure(fleet.Size(clusters=20, per_subscription=10, rounds=1))

    assert samples(figures)["Backend calls per target, of 20"][0] >= 1


async def test_both_fleets_are_advised():
    figures = await advice.measure(advice.Size(clusters=10, rounds=1))

    assert samples(figures)["Backend calls per cluster, of 10"][0] >= 1


async def test_both_histories_are_filled_and_read():
    figures = await history.measure(history.Size(operations=1100, samples=1, rounds=1))

    assert "First page against 110 stored" in samples(figures)


async def test_both_clusters_are_planned_and_cordoned():
    figures = await large_cluster.measure(large_cluster.Size(nodes=10, rounds=1))

    assert samples(figures)["Drain step on 10 nodes"][0] > 0


async def test_both_listed_clusters_are_placed():
    figures = await placement.measure(placement.Size(nodes=12, rounds=1))

    assert samples(figures)["Plan for 60 nodes and 1,800 pods"][0] > 0


async def test_one_create_passes_through_four_cold_functions():
    figures = await cold_start.measure(cold_start.Size(rounds=1, warm_ups=0))

    assert {"api", "dispatch", "poll", "advance"} <= set(samples(figures))


async def test_a_side_that_writes_twice_gets_no_figure():
    async def write_twice():
        async with contenders.warmed_up(contenders.poolwright) as (_, simulator):
            simulator.calls.append(simulator.writes()[0])

    with pytest.raises(WorkNotDone, match="21 backend writes made 20 pools"):
        await write_twice()


def test_a_ratio_is_judged_by_its_median_and_a_count_by_its_worst():
    speed = ratio("Speed", [2, 6, 8], [2, 2, 2], Bar("at least", 2))
    count = Figure("Writes", [5, 5, 8], bar=Bar("at most", 7, every_time=True))

    assert str(speed).endswith("3 times (1 to 4, n=3); bar: at least 2, met")
    assert str(count).endswith("5 (5 to 8, n=3); bar: at most 7, MISSED")
