"""Real TRL trainers take two steps each with our reward and our exports. It shows that they fit, not that they learn.

This downloads a small model and needs torch, so it runs only by name: `pytest tests/with_trl.py`.
"""

import itertools
import math

import pytest
from datasets import Dataset, load_dataset
from helpers import ISSUE, fix_diff, fixes, run_cli
from huggingface_hub import snapshot_download
from scripted import call, fail, judge_by_marks, rubric_data, steps
from transformers import AutoTokenizer
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer
from trl.chat_template_utils import qwen3_chat_template

import patchjury
from patchjury.integrations.trl import RubricReward

# Fetched now, because each test has an empty home of its own.
MODEL = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.txt", "*.safetensors"])
pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def tiny(tmp_path):
    fast = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "save_strategy": "no"}
    return {"output_dir": str(tmp_path / "out"), "max_steps": 2, "logging_steps": 1, "report_to": "none", **fast}


def exported(tmp_path, *arguments):
    out = tmp_path / "data.jsonl"
    assert run_cli("export", *arguments, "--out", out).returncode == 0
    return load_dataset("json", data_files=str(out), split="train", cache_dir=str(tmp_path / "datasets"))


def steps_of(trainer):
    trainer.train()
    logged = [entry for entry in trainer.state.log_history if "loss" in entry]
    assert trainer.state.global_step == len(logged) == 2
    assert all(math.isfinite(entry["loss"]) and entry["grad_norm"] > 0 for entry in logged), logged
    return logged


def test_grpo_steps_with_rewards_by_axis_and_a_skipped_sample(model, tiny):
    model.judge = lambda request: fail(400) if "# outage" in request.text else judge_by_marks(request)
    # So small a model writes no diff. Its words go into one, so that the judge is called and rewards differ.
    marks = itertools.cycle(["", "# unmet: SA1", "# outage", None])

    def as_patch(completion, row):
        mark, words = next(marks), " ".join(completion[-1]["content"].split())
        return completion[-1]["content"] if mark is None else fix_diff(f"# {words} {mark}")

    reward = RubricReward(model="scripted", base_url=model.url, extract=as_patch)
    row = {"prompt": [{"role": "user", "content": ISSUE}], "problem_statement": ISSUE, "rubric": rubric_data()}
    settings = GRPOConfig(**tiny, per_device_train_batch_size=4, num_generations=4, max_completion_length=8)
    functions = [reward, reward.axis("spec_alignment")]

    logged = steps_of(GRPOTrainer(MODEL, functions, settings, train_dataset=Dataset.from_list([row] * 2)))

    for entry in logged:
        assert entry["rewards/rubric/mean"] == pytest.approx((1 + 14 / 17 + 0) / 3)
        assert entry["rewards/rubric_spec_alignment/mean"] == pytest.approx((1 + 0.4 + 0) / 3)


@pytest.mark.parametrize("style", ["plain", "trl"])
def test_sft_steps_on_exported_conversations(model, repo, settings, tmp_path, tiny, style):
    model.solver = fixes()
    model.author = steps(call("view", path="calc.py"), call("submit_rubric", **rubric_data()))
    run = patchjury.solve_sync(ISSUE, repo, settings=settings(k=1)).run
    data = exported(tmp_path, "chat", run, "--style", style)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    # The model's own template drops tool calls.
    tokenizer.chat_template = qwen3_chat_template if style == "trl" else tokenizer.chat_template
    config = SFTConfig(**tiny, per_device_train_batch_size=1, max_length=None)
    trainer = SFTTrainer(MODEL, config, train_dataset=data, processing_class=tokenizer)

    taught = "".join(tokenizer.decode(row["input_ids"]) for row in trainer.train_dataset)
    assert "Evidence for SA1." in taught
    assert style == "plain" or ('"command": "sed -i' in taught and '"path": "calc.py"}' in taught)
    steps_of(trainer)


def test_dpo_steps_on_exported_pairs(repo, settings, tmp_path, tiny):
    patches = [patchjury.Patch.parse(fix_diff(mark)) for mark in ("", "# unmet: SA1")]
    run = patchjury.pick_sync(ISSUE, patches, repo, settings=settings(verifier="rubric")).run
    config = DPOConfig(**tiny, per_device_train_batch_size=1)

    steps_of(DPOTrainer(MODEL, args=config, train_dataset=exported(tmp_path, "pairs", run)))
