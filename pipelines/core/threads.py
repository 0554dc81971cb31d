"""The thread policy, which importing `pipelines` sets for every program that uses it."""

import os


def let_idle_threads_sleep() -> None:
    """Stop torch's threads from spinning between operations, unless the user has chosen a policy.

    A spinning thread waits for one that has no core, so beside any busy program a small model runs
    many times slower. OpenMP reads the variable once, as torch is imported. Children inherit it.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
