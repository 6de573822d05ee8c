"""Whole jobs, from the command line."""

import json
import re
import socket
import sys

import registry_core as rc
from manual import succeed
from servers import s3_server
from small_datasets import sentences
from support import ROOT, texts_of

COMMAND = [sys.executable, "-m", "registry_core"]
RECORDING_RUNNER = f"""
import itertools, json, sys
sys.path.append({str(ROOT / "examples")!r})
import train_hf

class Recording(train_hf.Trainer):
    def get_batch_samples(self, iterator, count, device):
        batches = list(itertools.islice(iterator, count))
        served = self.callback_handler.train_dataloader.batches
        with open(f"{{self.args.output_dir}}/rows-{{served.rank}}.jsonl", "a") as log:
            for batch in batches:
                print(json.dumps([each for row in served.trace(batch) for each in row]), file=log)
        return super().get_batch_samples(iter(batches), count, device)

train_hf.Trainer, main = Recording, train_hf.main
"""
FIRST = """
dataset = "s3://corpora/old"
batches = {batch_size = 4, shift = true}
run = {target = "runner.py:main", out = "first"}
[params]
args = {max_steps = 5, use_cpu = true, disable_tqdm = true}
config = {model_type = "gpt2", n_embd = 8, n_layer = 1, n_head = 1}
"""
SECOND = """
extends = "first.toml"
mix.sources.old.dataset = "s3://corpora/old"
mix.sources.new.problem = {name = "text", train = "new"}
run.out = "second"
params = {checkpoint = "first/checkpoint-5", args = {max_steps = 11, ddp_backend = "gloo"}}
"""


def write_folder(folder, texts):
    folder.mkdir()
    for part in range(2):
        rows = (json.dumps({"text": text}) + "\n" for text in texts[part::2])
        (folder / f"{folder.name}{part}.jsonl").write_text("".join(rows))


def steps_in(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_a_run_on_an_uploaded_dataset_gains_a_source_and_is_traced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # Loopback.
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")
    write_folder(tmp_path / "old", sentences(3000, 1))
    write_folder(tmp_path / "new", sentences(3000, 2))
    for name, text in (
        ("runner.py", RECORDING_RUNNER),
        ("first.toml", FIRST),
        ("second.toml", SECOND),
    ):
        (tmp_path / name).write_text(text)
    with socket.create_server(("127.0.0.1", 0)) as free:
        launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1"]
        launch.append(f"--master-port={free.getsockname()[1]}")

    with s3_server() as (_, options):
        monkeypatch.setenv("FSSPEC_S3", json.dumps(options))
        encoder = ["--encoder=bpe", "--set=encoder.size=300"]
        succeed(*COMMAND, "prepare", "text", "--path=old", *encoder, "--out=s3://corpora/old")
        (tmp_path / "old").rename(tmp_path / "moved")
        succeed(*COMMAND, "run", "first.toml")
        succeed(
            sys.executable,
            "-m",
            "torch.distributed.run",
            *launch,
            *COMMAND[1:],
            "run",
            "second.toml",
        )
        state = ["--state", "first/checkpoint-5/batches.json", "--world-size=2"]
        shown = succeed(*COMMAND, "show", "second.toml", "--step=3", *state)

    first = steps_in(tmp_path / "first/rows-0.jsonl")
    ranks = [steps_in(tmp_path / f"second/rows-{rank}.jsonl") for rank in range(2)]
    rows = [(file, line) for step in first + ranks[0] + ranks[1] for *_, file, line in step]
    assert (len(first), *map(len, ranks)) == (5, 6, 6)
    assert len(rows) == len(set(rows)) > 60
    assert {source for step in ranks[0] + ranks[1] for source, *_ in step} == {"old", "new"}
    traced = re.findall(r"(\w+\.jsonl)\D+(\d+)", shown)
    assert traced == [(file, str(line)) for steps in ranks for *_, file, line in steps[3]]
    for file, line in traced:
        folder = tmp_path / ("moved" if file.startswith("old") else "new")
        assert json.loads((folder / file).read_text().splitlines()[int(line) - 1])["text"] in shown


def test_raw_documents_become_a_model_that_loads_without_us(shared, tmp_path):
    lines = (shared / "data/web/c4_demo.jsonl").read_text().splitlines()[:60]
    texts = [json.loads(line)["text"] for line in lines]
    question = json.loads((shared / "data/gsm8k/test.jsonl").read_text().splitlines()[0])[
        "question"
    ]
    longest = max(texts, key=len)
    write_folder(tmp_path / "raw", [*texts, f"{longest} Indeed.", f"{texts[0]} {question}"])
    against = f"{{name = 'text', field = 'question', test = '{shared}/data/gsm8k/test.jsonl'}}"
    settings = [f"problem.train={tmp_path}/raw", f"transforms.2.against=[{against}]"]
    settings += ["encoder.size=512", "params.args.max_steps=30", f"run.out={tmp_path}/run"]
    settings += [f"run.data={tmp_path}/ids"]

    succeed(*COMMAND, "run", ROOT / "examples/pretrain.toml", *(f"--set={s}" for s in settings))

    data = rc.load(tmp_path / "ids")
    kept = texts_of(data, "train")
    assert 20 < len(kept) < 60 and not any(question in text for text in kept)
    assert sum(text.startswith(longest) for text in kept) <= 1
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert results["losses"][-1] < results["losses"][0] - 0.3
    serving = f"""
import sys
sys.modules["registry_core"] = sys.modules["registry_plugins"] = None
from transformers import pipeline
write = pipeline("text-generation", "{tmp_path}/run/model")
print(write("The best way to", max_new_tokens=5, do_sample=False)[0]["generated_text"], end="")
"""
    written = succeed(sys.executable, "-c", serving)
    assert len(written) > 15 and f"The best way to{results['answers'][0]}".startswith(written)
