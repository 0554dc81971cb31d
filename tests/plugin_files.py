"""A plug-in in two files, for the tests that take one to another process or folder."""

HELPERS = """
from functools import cache


@cache
def lowest():
    return float("-inf")
"""

METHODS = '''
import pipelines
import plugin_helpers


def mix(conditional, unconditional, scale):
    return unconditional + scale * (conditional - unconditional)


@pipelines.cut
def keep_best(input_ids, scores, *, keep: int = pipelines.knob(0, low=0, high=20)):
    """Keep this many tokens."""
    floor = scores.topk(keep).values[:, -1:]
    return scores.masked_fill(scores < floor, plugin_helpers.lowest())


@pipelines.guidance
def fading(conditional, unconditional, scale, step, *, fade: float = pipelines.knob(0.5, 0, 1)):
    return mix(conditional, unconditional, 1 + (scale - 1) * (1 - fade * step.progress))


@pipelines.guidance
def broken(conditional, unconditional, scale, step):
    return conditional * float("nan")


@pipelines.solver
def ralston(velocity, x, time, next_time):
    size = next_time - time
    first = velocity(x, time)
    second = velocity(x + 2 / 3 * size * first, time + 2 / 3 * size)
    return x + size * (first + 3 * second) / 4
'''


def write_plugin(folder, more=""):
    """Write both files, with more source at the plug-in's end. Return the plug-in's path."""
    folder.mkdir(exist_ok=True)
    (folder / "plugin_helpers.py").write_text(HELPERS)
    (folder / "mine.py").write_text(METHODS + more)
    return folder / "mine.py"
