"""The running mean and variance of the features, which no stray reading may spoil."""

import torch as th

EPSILON = 1e-8  # added to a feature's variance, unless that is itself so small
OUTLIER_DEVIATIONS = 20.0  # a reading that is further from the running mean counts as only this far
OUTLIER_SHARE = 0.01  # where there is no running variance: the readings at each end that may be outliers
OUTLIER_SPANS = 3.0  # and how far they may lie beyond the others, in units of the others' span
_ROUNDING = 1e-6  # a float32 that varies by less than this share of itself is a constant


def has_varied(mean: th.Tensor, variance: th.Tensor) -> th.Tensor:
    return variance > (_ROUNDING * mean) ** 2


def epsilon_for(mean: th.Tensor, variance: th.Tensor) -> th.Tensor:
    """What to add to each variance before dividing by its root. It must not drown a small feature."""
    return th.where(has_varied(mean, variance), (0.01 * variance).clamp(max=EPSILON), EPSILON)


def without_outliers(features: th.Tensor, mean: th.Tensor, variance: th.Tensor) -> th.Tensor:
    """A row for each sample, clipped. A variance of 0 stands for a feature of which nothing is known."""
    is_known = has_varied(mean, variance)
    reach = th.where(is_known, OUTLIER_DEVIATIONS * variance.sqrt(), th.inf)
    low = mean - reach
    high = mean + reach
    if not is_known.all():
        # Judge those by the rest of this batch. Sorting is slow, so pass over the ones that are constant.
        is_new = ~is_known & (features.amax(0) > features.amin(0))
        ordered = features[:, is_new].sort(0).values
        skipped = max(1, int(OUTLIER_SHARE * len(features))) if len(features) > 2 else 0
        least = ordered[skipped]
        most = ordered[-1 - skipped]
        # Where nearly all readings are equal, the few others are all that the feature has to say.
        margin = th.where(most > least, OUTLIER_SPANS * (most - least), th.inf)
        low[is_new] = least - margin
        high[is_new] = most + margin
    return features.clamp(low, high)


def blend(
    mean: th.Tensor, variance: th.Tensor, samples: th.Tensor, share: float
) -> tuple[th.Tensor, th.Tensor]:
    """The mean and variance of a mixture, in which the rows of `samples` have the weight `share`."""
    shift = samples.mean(0) - mean
    spread = samples.var(0, correction=0) + (1 - share) * shift**2
    return mean + share * shift, th.lerp(variance, spread, share)
