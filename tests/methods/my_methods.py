"""A user's plug-in, with one method of each role."""

import pipelines


@pipelines.cut
def top_sigma(input_ids, scores, *, sigmas: float = pipelines.knob(0.0, low=0, high=5, step=0.1)):
    """Keep the tokens whose logit is within this many standard deviations of the best."""
    floor = scores.amax(-1, keepdim=True) - sigmas * scores.std(-1, keepdim=True)
    return scores.masked_fill(scores < floor, float("-inf"))


@pipelines.guidance
def fading(
    conditional, unconditional, scale, step, *, fade: float = pipelines.knob(0.5, low=0, high=1)
):
    """Weaken guidance towards the end of the run."""
    weakened = 1 + (scale - 1) * (1 - fade * step.progress)
    return unconditional + weakened * (conditional - unconditional)


@pipelines.solver
def ralston(velocity, x, time, next_time):
    """Take Ralston's second-order step."""
    size = next_time - time
    first = velocity(x, time)
    second = velocity(x + 2 / 3 * size * first, time + 2 / 3 * size)
    return x + size * (first + 3 * second) / 4
