import pytest
from helpers import ISSUE, fix_diff
from scripted import fail, judge_by_marks, rubric_data

inspect_ai = pytest.importorskip("inspect_ai")


def test_an_evaluation_scores_patches_and_leaves_a_failed_judge_call_out_of_the_mean(model, tmp_path):
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    from patchjury.integrations.inspect import rubric_scorer

    answers = {"right": fix_diff(), "wrong": fix_diff("# unmet: SA1"), "none": "", "lost": fix_diff("# outage")}
    model.judge = lambda request: fail(400) if "# outage" in request.text else judge_by_marks(request)

    def answer(messages, *_):
        output = ModelOutput.from_content("mockllm", f"```diff\n{answers[messages[-1].text.split()[-1]]}```")
        # Without a count, Inspect would download a tokenizer to make one.
        output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
        return output

    async def tidied(state):
        return fix_diff("# unmet: R1")

    options = {"model": "scripted", "base_url": model.url}
    task = inspect_ai.Task(
        dataset=[Sample(f"{ISSUE} {name}", id=name, metadata={"rubric": rubric_data()}) for name in answers],
        scorer=[rubric_scorer(**options), rubric_scorer(axis="runtime", extract=tidied, **options)],
    )
    policy = get_model("mockllm/model", custom_outputs=answer)

    [log] = inspect_ai.eval(task, model=policy, log_dir=str(tmp_path / "logs"), display="none")

    assert log.status == "success", log.error
    whole, by_axis = log.results.scores
    assert (whole.scored_samples, whole.unscored_samples) == (3, 1)
    assert whole.metrics["mean"].value == pytest.approx((1 + 14 / 17 + 0) / 3)
    assert by_axis.metrics["mean"].value == 0.5
    scores = {sample.id: sample.scores[whole.name] for sample in log.samples}
    assert scores["wrong"].explanation == "SA1 is unmet: Evidence for SA1."
    assert scores["wrong"].metadata["axes"]["spec_alignment"] == 0.4
    assert scores["lost"].reason == "grader_failed"
