"""Reward functions in the forms that verl calls. `reward_kwargs` are the arguments of `Rewards`."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from patchjury.core.errors import ModelError
from patchjury.core.rubric import AXES
from patchjury.integrations.rewards import Reward, Rewards
from patchjury.integrations.samples import answer_in

__all__ = ["compute_score", "compute_score_async", "compute_score_batch"]

Info = Mapping[str, Any] | None
# verl adds these to `reward_kwargs` when it serves a reward model of its own.
_FROM_VERL = ("reward_router_address", "reward_model_tokenizer")
_shared: list[tuple[dict[str, Any], Rewards]] = []
_sharing = threading.Lock()


def compute_score(
    data_source: str, solution_str: str, ground_truth: object = None, extra_info: Info = None, **options: Any
) -> dict[str, float]:
    """`extra_info` is the task's row, and `ground_truth` is never read. Raises ModelError, as verl cannot skip."""
    return compute_score_batch([data_source], [solution_str], [ground_truth], [extra_info], **options)[0]


async def compute_score_async(
    data_source: str, solution_str: str, ground_truth: object = None, extra_info: Info = None, **options: Any
) -> dict[str, float]:
    """For verl's reward loop, where waiting then takes none of its threads."""
    [reward] = await _rewards(options).score([(extra_info or {}, answer_in(solution_str))])
    return _scores(reward)


def compute_score_batch(
    data_sources: Sequence[str],
    solution_strs: Sequence[str],
    ground_truths: Sequence[object],
    extra_infos: Sequence[Info],
    **options: Any,
) -> list[dict[str, float]]:
    """For the `batch` reward manager."""
    samples = [(info or {}, answer_in(text)) for info, text in zip(extra_infos, solution_strs, strict=True)]
    return [_scores(reward) for reward in _rewards(options).score_sync(samples)]


def _rewards(options: Mapping[str, Any]) -> Rewards:
    """verl keeps no object between calls, so those with equal options share one here."""
    ours = {name: value for name, value in options.items() if name not in _FROM_VERL}
    with _sharing:
        if not any(known == ours for known, _ in _shared):
            _shared.append((ours, Rewards(**ours)))
        return next(rewards for known, rewards in _shared if known == ours)


def _scores(reward: Reward) -> dict[str, float]:
    """verl stacks each key over the batch, so every sample has the same ones."""
    if reward.value is None:
        raise ModelError(f"A sample could not be graded. {reward.explanation}")
    axes = {axis: reward.on(axis) or 0.0 for axis in AXES}
    return {"score": reward.value, "accepted": float(reward.accepted), **axes}
