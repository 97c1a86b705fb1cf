import json
import os
import shutil
import subprocess

import atif
import pytest
from click.testing import CliRunner
from helpers import ISSUE, fix_diff, fixes, run_cli
from PIL import Image
from scripted import Say, bash, call, each_attempt, fail, judge_by_marks, rubric_data, steps, verdicts

import patchjury
from patchjury import InputError, ModelError
from patchjury.bench.rubric_sets import load_rubric_set
from patchjury.cli import patchjury as command_line
from patchjury.integrations.rewards import Rewards

# Harbor owns ATIF, but needs Python 3.12 or later, so it may live in another environment.
HARBOR = os.environ.get("HARBOR_PYTHON")
PATCHES = [fix_diff(), fix_diff("# unmet: FC2"), fix_diff("# unmet: SA1 R1"), fix_diff()]


def run(*arguments):
    """The command's JSON, from this process."""
    result = CliRunner().invoke(command_line, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def picked(repo, settings, tmp_path):
    def pick(name="runs/calc-1", diffs=PATCHES, **changes):
        chosen = settings(**{"verifier": "rubric", "cache": False} | changes)
        patches = [patchjury.Patch.parse(diff) for diff in diffs]
        return patchjury.pick_sync(ISSUE, patches, repo, settings=chosen, out=tmp_path / name).run

    return pick


@pytest.fixture
def solved(model, repo, settings, tmp_path):
    """An accepted attempt and a rejected one, which made a broken call, for an issue with a picture."""
    Image.new("RGB", (8, 8)).save(picture := tmp_path / "plot.png")
    broken = Say(calls=[("bash", '{"command": ')]) + bash("sed -i 's/a - b/a + b  # unmet: SA1/' calc.py")
    model.solver = each_attempt(fixes(), steps(broken))
    model.author = steps(call("view", path="calc.py"), call("submit_rubric", **rubric_data()))
    chosen = settings(k=2, parallel=1, verifier="rubric", attach=[str(picture)])
    return patchjury.solve_sync(ISSUE, repo, settings=chosen, out=tmp_path / "runs/calc-1").run


def test_trajectories_are_valid_atif_with_their_calls_results_and_pictures(solved, tmp_path):
    assert run("export", "atif", solved, "--out", tmp_path / "atif")["written"] == 5

    folder = tmp_path / "atif/calc-1"
    trajectories = {path.stem: atif.Trajectory.model_validate_json(path.read_text()) for path in folder.glob("*.json")}
    rejected = trajectories["attempts-2"]
    assert [step.source for step in rejected.steps] == ["system", "user", "agent", "agent"]
    assert (folder / rejected.steps[1].message[1].source.path).read_bytes().startswith(b"\x89PNG")
    calls, results = rejected.steps[2].tool_calls, rejected.steps[2].observation.results
    assert [result.source_call_id for result in results] == [call.tool_call_id for call in calls]
    assert (calls[0].extra, calls[1].arguments["command"][:3]) == ({"unparsed_arguments": '{"command": '}, "sed")
    assert (rejected.final_metrics.total_prompt_tokens, rejected.final_metrics.total_cost_usd) == (200, None)
    assert rejected.extra["grade"]["accepted"] is False


@pytest.mark.skipif(not HARBOR, reason="HARBOR_PYTHON does not name a Python that has harbor")
def test_trajectories_pass_harbors_validator(solved, tmp_path):
    run("export", "atif", solved, "--out", tmp_path / "atif")

    validate = [HARBOR, "-m", "harbor.utils.trajectory_validator"]
    checks = [subprocess.run([*validate, path], capture_output=True) for path in tmp_path.glob("atif/*/*.json")]

    assert [check.returncode for check in checks] == [0] * 5, checks


def test_chat_holds_what_each_model_was_sent_and_only_accepted_attempts(model, solved, tmp_path):
    summary = run("export", "chat", solved.parent, "--out", out := tmp_path / "chat.jsonl")

    rows = rows_of(out)
    assert [row["agent"] for row in rows] == ["solver", "author", "judge", "judge"]
    assert summary["left_out"] == {"not accepted": 1}
    assert [message["role"] for message in rows[0]["messages"]] == ["system", "user", "assistant", "tool", "assistant"]
    assert "unmet" not in json.dumps(rows[0])
    author, sent = rows[1], model.of("author")[-1]
    assert author["messages"][0]["content"] == sent.messages[0]["content"]
    assert author["messages"][-2]["content"] == sent.last
    assert author["messages"][-1]["tool_calls"][0]["function"]["arguments"] == rubric_data()
    assert [tool["function"]["name"] for tool in author["tools"]] == list(sent.tools)


def test_chat_leaves_out_a_judge_that_handed_in_nothing_and_follows_the_style(model, picked, tmp_path):
    model.judge = lambda request: (
        call("submit_verdicts") if "FC2\n" in request.last or request.step else verdicts(request)
    )
    folder, out = picked(), tmp_path / "chat.jsonl"

    summary = run("export", "chat", folder, "--role", "judge", "--style", "openai", "--out", out)
    assert (summary["written"], summary["left_out"]) == (2, {"handed in nothing": 1})
    row = rows_of(out)[0]
    arguments = row["messages"][-1]["tool_calls"][0]["function"]["arguments"]
    assert (set(row), len(json.loads(arguments)["verdicts"])) == ({"messages", "tools"}, 13)

    assert run("export", "chat", folder, "--style", "plain", "--out", out)["left_out"]["needs tools"] == 1
    assert rows_of(out)[0]["messages"][-1] == {"role": "assistant", "content": arguments}


def test_pairs_set_the_best_accepted_patch_against_each_worse_one(model, picked, tmp_path):
    model.judge = lambda request: fail(400) if "# outage" in request.text else judge_by_marks(request)
    picked(diffs=[*PATCHES, fix_diff("# as good"), fix_diff("# outage")])
    picked("runs/calc-2", [PATCHES[2], fix_diff("# unmet: SA1")])

    summary = run("export", "pairs", tmp_path / "runs", "--out", out := tmp_path / "pairs.jsonl")

    rows = rows_of(out)
    assert [(row["chosen_score"], row["rejected"][0]["content"]) for row in rows] == [(1, PATCHES[2]), (1, PATCHES[1])]
    assert rows[0]["prompt"] == [{"role": "user", "content": ISSUE}]
    assert summary["left_out"] == {"run with no accepted patch": 1}


def test_exported_rubrics_have_provenance_and_give_rewards_without_an_author(model, picked, settings, tmp_path):
    picked("runs/rubric/calc-1", author_model="teacher")
    run("export", "rubrics", tmp_path / "runs", "--out", out := tmp_path / "rubrics.jsonl")
    model.requests.clear()

    row = {"instance_id": "calc-1", "problem_statement": ISSUE}
    [reward] = Rewards(out, settings=settings()).score_sync([(row, PATCHES[1])])

    assert (reward.value, model.of("author")) == (16 / 17, [])
    provenance = rows_of(out)[0]["provenance"]
    assert (provenance["author_model"], provenance["usage"]["requests"]) == ("teacher", 1)


def test_two_rubrics_for_a_task_are_refused_and_the_earlier_export_is_kept(model, picked, tmp_path):
    picked("runs/a/calc-1")
    model.author = lambda request: call("submit_rubric", **rubric_data(SA1="Something else."))
    picked("runs/b/calc-1")
    (out := tmp_path / "rubrics.jsonl").write_text("earlier")

    done = run_cli("export", "rubrics", tmp_path / "runs", "--out", out)

    assert (done.returncode, out.read_text()) == (2, "earlier")
    assert "different rubrics for one task" in done.stderr
    assert run("export", "atif", tmp_path / "runs", "--role", "author", "--out", tmp_path / "atif")["written"] == 2
    assert len(list(tmp_path.glob("atif/*/author.json"))) == 2
    with pytest.raises(InputError, match="hold no conversation"):
        run("export", "chat", tmp_path / "runs", "--role", "solver", "--out", out)
    with pytest.raises(InputError, match="holds no run folder"):
        run("export", "pairs", tmp_path / "atif", "--out", out)
    assert out.read_text() == "earlier"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "has no rubrics"),
        ([{"instance_id": "a"}], "Line 1 of .* has no `rubric`"),
        ([{"instance_id": "a", "rubric": {"axes": {"x": [{"id": "X"}]}}}], "Line 1 .* item X has no description"),
        ([{"instance_id": "a", "rubric": rubric_data(R1=text)} for text in "xy"], "Line 2 .* second rubric for a"),
    ],
)
def test_a_bad_rubric_set_is_refused_by_its_line(tmp_path, rows, message):
    (path := tmp_path / "set.jsonl").write_text("".join(f"{json.dumps(row)}\r\n" for row in rows))

    with pytest.raises(InputError, match=message):
        load_rubric_set(path)


def test_a_student_judge_is_asked_what_its_teacher_was_and_leniency_shows(model, picked, repo):
    teacher = picked()
    asked = sorted(request.text for request in model.of("judge"))
    model.requests.clear()
    shutil.rmtree(repo)
    # It answers in prose, as a model tuned on `--style plain` does, and never finds SA1 unmet.
    model.judge = lambda request: Say(
        judge_by_marks(request).calls[0][1].replace('SA1.", "met": false', '", "met": true')
    )

    figures = run("agreement", teacher, "--base-url", model.url, "--judge-model", "student")

    assert sorted(request.text for request in model.requests) == asked
    assert {request.body["model"] for request in model.requests} == {"student"}
    by_chance = (36 * 37 + 3 * 2) / 39**2
    kappa = pytest.approx((38 / 39 - by_chance) / (1 - by_chance))
    assert figures["verdicts"] == {
        "count": 39,
        "agreement": 38 / 39,
        "kappa": kappa,
        "only_student": 1,
        "only_teacher": 0,
    }
    assert (figures["accepted"]["agreement"], figures["accepted"]["kappa"]) == (2 / 3, 0)
    assert (figures["axes"]["runtime"]["agreement"], figures["order"]) == (1, {"count": 3, "agreement": 1})
    assert figures["mean_score_gap"] == pytest.approx(3 / 17 / 3)

    model.judge = lambda request: fail(400)
    with pytest.raises(ModelError, match="The student graded no patch"):
        run("agreement", teacher, "--base-url", model.url, "--judge-model", "another")


def test_a_student_author_is_compared_by_its_own_runs(model, picked):
    teacher = picked("teacher")
    model.author = lambda request: call("submit_rubric", **rubric_data(SA1="Something else."))
    model.judge = lambda request: verdicts(request, ["R2"] * ("unmet" not in request.last))
    student = picked("student", PATCHES[:2], author_model="student")

    figures = run("agreement", teacher, student)

    assert (figures["patches"], figures["unmatched"], figures["verdicts"]["count"]) == (2, 1, 0)
    assert figures["order"] == {"count": 1, "agreement": 0}
    assert "Accepted or not              2  100.0%" in run_cli("agreement", teacher, student).stdout
