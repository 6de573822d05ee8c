import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import attrs
import numpy as np
import pytest

import registry_core as rc
from registry_core.cli.run_plot import draw_runs
from registry_core.experiment.files import parse_sweeps
from registry_core.experiment.table import RunTable, find_runs
from support import command, wait_until

CONFIG = """
problem.name = "pydoc"
encoder = {name = "word", size = 50}
batches.max_tokens = 4096
run = {target = "job.py:main", workers = 1, splits = ["train"]}
"""
GRID = """
[sweep]
"encoder.size" = [100, 400]
sampler.name = ["log_uniform", "uniform"]
"""
# It saves its place after each batch, and waits in its third start while the file `hold` exists.
JOB = """
import json, os, pathlib, time
import numpy as np
import registry_core as rc

HERE = pathlib.Path(__file__).parent

def main(run):
    with (HERE / "starts").open("a") as starts:
        starts.write(f"{os.getpid()}\\n")
    if run.params.get("fail") == "raise" and not (HERE / "mended").exists():
        raise ZeroDivisionError("a slip")
    if run.params.get("fail") == "die":
        os._exit(7)
    file = run.out / "checkpoint.json"
    saved = json.loads(file.read_text()) if file.exists() else {"state": None, "scores": []}
    batches = run.batches(state=saved["state"])
    for batch in batches if run.sampler else ():
        saved["scores"].append(np.log(run.sampler.probability(batch["text"].ravel())).mean())
        saved["state"] = batches.state_dict()
        with rc.atomic_write(file) as temporary:
            temporary.write_text(json.dumps(saved))
        while (HERE / "hold").exists() and len((HERE / "starts").read_text().split()) == 3:
            (HERE / "holding").touch()
            time.sleep(0.01)
    return {"score": np.sum(saved["scores"]), "steps": len(saved["scores"])}
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "a.toml").write_text(CONFIG)
    return tmp_path / "a.toml"


def starts(config):
    file = config.parent / "starts"
    return list(map(int, file.read_text().split())) if file.exists() else []


def table(cli, folder, *options):
    return json.loads(cli("runs", folder, "--json", *options).stdout)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.skipif(sys.platform != "linux", reason="it watches a process through /proc")
def test_a_sweep_killed_halfway_ends_with_the_table_of_an_unbroken_one(config, cli, cache):
    folder = config.parent
    config.write_text(CONFIG + GRID)
    (folder / "hold").touch()
    with subprocess.Popen(command("run", config)) as sweep:
        wait_until((folder / "holding").exists)
        sweep.send_signal(signal.SIGKILL)
    wait_until(lambda: has_ended(starts(config)[2]))
    (folder / "hold").unlink()
    statuses = [row["status"] for row in table(cli, folder / "runs")]
    assert statuses == ["finished", "finished", "unfinished", "pending"]

    resumed = cli("run", config)

    assert len(starts(config)) == 3 + 2
    unbroken = cli("run", config, "--jobs=2", f"--set=run.runs={folder / 'unbroken'}")
    assert (resumed.exit_code, unbroken.exit_code) == (0, 0)
    assert resumed.stdout.startswith(cli("runs", folder / "unbroken").stdout)
    rows = table(cli, folder / "runs")
    assert rows == table(cli, folder / "unbroken")
    assert rows[3]["settings"] == {"encoder.size": 400, "sampler.name": "uniform"}
    assert rows[3]["results"]["score"] == pytest.approx(-rows[3]["results"]["steps"] * np.log(400))
    assert len(list(cache.glob("datasets/*/manifest.json"))) == 2


def test_a_failed_run_is_recorded_while_the_others_go_on_and_is_tried_again(config, cli):
    arguments = ["run", config, "--sweep=params.fail=raise,die,no", "--jobs=2"]

    result = cli(*arguments)

    rows = {row["settings"]["params.fail"]: row for row in table(cli, config.parent / "runs")}
    assert result.exit_code == 1 and "2 of 3" in result.stderr
    assert [rows[key]["status"] for key in ("raise", "die", "no")] == ["failed"] * 2 + ["finished"]
    assert "ZeroDivisionError: a slip" in rows["raise"]["error"] and "a slip" in result.stdout
    assert "exit code 7" in rows["die"]["error"]
    assert "Traceback" in (config.parent / "runs" / rows["raise"]["run"] / "output.log").read_text()
    (config.parent / "mended").touch()
    assert "1 of 3 runs" in cli(*arguments).stderr
    assert len(starts(config)) == 3 + 2


def test_data_that_cannot_be_prepared_fails_its_own_run_alone(config, corpus, cli):
    settings = ["--set=problem.name=toy", f"--set=problem.path={corpus.folder}"]
    arguments = ["run", config, *settings, "--set=encoder.name=byte"]
    assert cli(*arguments).exit_code == 0
    corpus.switch("raise-train-0001").touch()

    assert cli(*arguments, "--sweep=problem.upper=true,false").exit_code == 1

    assert [row["status"] for row in table(cli, config.parent / "runs")] == ["finished", "failed"]
    corpus.switch("raise-train-0001").unlink()
    assert cli(*arguments, "--sweep=problem.upper=true,false").exit_code == 0
    assert [row["status"] for row in table(cli, config.parent / "runs")] == ["finished"] * 2


def test_a_sweep_runs_on_dask(config, cli):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}

    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        result = cli(
            "run", config, "--sweep=params.fail=no,raise", "--scheduler", cluster.scheduler_address
        )

    assert result.exit_code == 1
    assert [row["status"] for row in table(cli, config.parent / "runs")] == ["finished", "failed"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--sweep=sampler.name=uniform,unifrom"], "With sampler.name='unifrom': "),
        (["--sweep=encoder.size=100,big"], "whole number"),
        (["--sweep=run.target=json:dumps,json:dmups"], "no function 'dmups'"),
        ([f"--sweep=params.k{n}=0,1,2,3,4,5,6,7,8,9" for n in range(5)], "limit of 10,000"),
        (["--sweep=params.a="], "list of values"),
        (["--sweep=params.a=1", "--sweep=params.a=2"], "swept twice"),
        (["--set=sweep.params.a=1"], "list of values"),
        (["--sweep=params.a=1,2", "--set=run.out=here"], "Set run.runs instead"),
        (["--sweep=encoder.size=60,70", "--set=run.data=here"], "run.data"),
    ],
)
def test_every_combination_is_checked_before_any_starts(config, cli, cache, arguments, said):
    result = cli("run", config, *arguments)

    assert result.exit_code == 1 and said in result.stderr
    assert not (cache / "datasets").exists() and not (config.parent / "runs").exists()


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,2.5,true", [1, 2.5, True]),
        ("a, b/c.txt,3", ["a", "b/c.txt", 3]),
        ("uniform,", ["uniform", ""]),
        ("'a,b',[1,2],{name='x',k=1}", ["a,b", [1, 2], {"name": "x", "k": 1}]),
    ],
)
def test_the_values_of_the_option_are_toml_or_bare_words(text, values):
    assert parse_sweeps([f"a.b={text}"]) == {"sweep": {"a.b": values}}


def test_setting_a_swept_key_fixes_it(config):
    config.write_text(CONFIG + GRID)

    with pytest.raises(rc.ConfigError, match=r"sampler\.name"):
        rc.Experiment.from_file(config, ["encoder.size=70"])
    run = rc.Experiment.from_file(config, ["encoder.size=70", "sampler.name=uniform"])

    assert run.sampler.size == 70


@pytest.fixture
def runs(corpus, tmp_path):
    """Make runs whose results are their table `params.results`, unless `returns` is given."""

    def make(params, returns="run.params['results']", **tables):
        (tmp_path / "echo.py").write_text(f"import numpy, torch\ndef main(run): return {returns}")
        if "torch" not in returns:
            (tmp_path / "echo.py").write_text(f"def main(run): return {returns}")
        tables |= {"run": {"target": "echo.py:main", "workers": 1}, "params": params}
        run = rc.Experiment.from_dict(
            {"problem": {"name": "given", "text": ["a"]}, **tables}, tmp_path
        )
        run.run()
        return run

    return make


def test_a_dict_of_results_is_saved_as_strict_json(runs):
    pytest.importorskip("torch")
    values = "torch.ones((), requires_grad=True), numpy.arange(2), float('nan'), {3: ...}"

    run = runs({}, f"dict(zip('abcd', ({values})))")

    saved = json.loads((run.out / "results.json").read_text())
    assert saved == {"a": 1.0, "b": [0, 1], "c": "nan", "d": {"3": "Ellipsis"}}
    assert not (runs({}, "[1]").out / "results.json").exists()


def test_from_dict_takes_instances_paths_and_none(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(corpus.folder)
    tables = {
        "problem": {"name": "toy", "path": Path("corpus")},
        "encoder": rc.encoder("letters", eos=0, shift=2),
        "sampler": None,
        "batches": {"batch_size": np.int64(4), "epochs": None},
        "run": {"splits": ("valid",), "workers": 1, "out": None},
        "params": {"limit": None, "words": [None, "null"]},
    }

    run = rc.Experiment.from_dict(tables, base=tmp_path)

    assert (run.problem, run.sampler, run.out.parent) == (corpus.problem(), None, tmp_path / "runs")
    again = rc.Experiment.from_file(run.out / "resolved.toml")
    assert (again.out, again.params) == (run.out, tables["params"])
    with pytest.raises(rc.ConfigError, match=r"params\.f\b"):
        rc.Experiment.from_dict(tables | {"params": {"f": print}})


def test_the_table_shows_what_differs_and_sorts_by_any_column(runs, cli, tmp_path):
    returns = "{'loss': run.params['rate'] * 2 or float('nan'), 'run': 1, 'a': {'b': 2, 'c': [3]}}"
    for rate, sampler in [(10, "uniform"), (0, "uniform"), (9, "fixed_unigram")]:
        runs({"rate": rate, "same": 1}, returns, sampler=sampler)
    folder = tmp_path / "runs"

    def rates(key):
        return [row["settings"]["params.rate"] for row in table(cli, folder, "--sort", key)]

    header = cli("runs", folder).stdout.splitlines()[0].split()
    assert header == ["run", "sampler.name", "params.rate", "status", "loss", "results.run", "a.b"]
    assert (rates("loss"), rates("-loss")) == ([9, 10, 0], [10, 9, 0])
    assert rates("params.rate") == [0, 9, 10]
    assert "'loss'" in cli("runs", folder, "--sort=los").stderr
    assert f"Did you mean {folder}" in cli("runs", tmp_path).stderr


def test_the_columns_are_what_configs_set_and_then_the_runners_defaults(runs, cli, tmp_path):
    first = runs({"seed": 0}, "{}").out.rename(tmp_path / "runs/a")
    second = runs({"seed": 1, "rate": 1}, "{}").out.rename(tmp_path / "runs/b")
    (first / "params.json").write_text('{"device": "cpu", "seed": 0, "rate": 1}')
    (second / "params.json").write_text('{"device": "cuda", "seed": 1, "rate": 1}')

    settings = table(cli, tmp_path / "runs")[0]["settings"]

    assert list(settings.items()) == [
        ("params.seed", 0),
        ("params.rate", 1),
        ("params.device", "cpu"),
    ]


def test_code_is_shown_where_nothing_else_differs_and_damage_spoils_one_row(runs, cli, tmp_path):
    folders = [runs({}, f"{{'loss': {loss}}}").out for loss in (1, 2, 3)]
    (folders[1] / "results.json").write_text("[" * 10**5)
    (folders[2] / "resolved.toml").write_bytes(b"\xff")

    rows = {row["run"]: row for row in table(cli, tmp_path / "runs")}

    assert [rows[folder.name]["results"] for folder in folders] == [{"loss": 1}, {}, {}]
    assert list(rows[folders[0].name]["settings"]) == ["resolved.code"]
    assert rows[folders[2].name]["status"] == "unreadable"


def test_text_in_csv_cannot_become_a_formula(runs, cli, tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(1)", " =1", "\t=1", "\r=1", "\uff1d1", 'a";=1,\n=2', "猫"]
    runs({"results": {"=k": -1.5, **{f"k{n}": text for n, text in enumerate(texts)}}})

    header, row = csv.reader(io.StringIO(cli("runs", tmp_path / "runs", "--csv").stdout))

    assert (header[2], row[2]) == ("'=k", "-1.5")
    assert row[3:8] == [f"'{text}" for text in texts[:5]]
    assert row[8:13] == ["\\t=1", "\\r=1", "'\uff1d1", 'a";=1,\\n=2', "猫"]


def test_the_plot_has_a_line_for_each_choice_of_the_other_settings(runs, cli, tmp_path):
    pytest.importorskip("matplotlib")
    returns = "{'loss': run.params['rate'] * len(run.params['kind']), 'note': 'x'}"
    for rate in (1, 10, 100):
        for kind in ("$\\x$", "b"):
            runs({"kind": kind, "rate": rate}, returns)

    (axes,) = draw_runs(RunTable(find_runs(tmp_path / "runs")), None, ()).axes

    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_xscale()) == (
        "params.rate",
        "loss",
        "log",
    )
    assert [list(line.get_ydata()) for line in axes.lines] == [[4, 40, 400], [1, 10, 100]]
    plot = ["runs", tmp_path / "runs", "--plot", tmp_path / "a.png"]
    assert cli(*plot, "-x", "params.kind", "-y", "loss").exit_code == 0
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "Choose from: loss" in cli(*plot, "-y", "note").stderr


def test_a_sweep_shows_no_credentials(config, cli):
    url = "https://owl:SECRET@localhost/{}.txt?token=SECRET".format
    swept = f'params.url="{url("b")}","{url("a")}"'

    ran = cli("run", config, "--sweep", swept, "--sweep", "params.storage_options.key=SECRET")
    listed = cli("runs", config.parent / "runs", "--json")
    refused = cli("run", config, "--sweep", 'problem.storage_options={key="SECRET"}')

    assert "[2/2] params.url='https://localhost/a.txt'" in ran.stderr
    assert "localhost/a.txt" in listed.stdout and "With problem.storage_options" in refused.stderr
    assert "SECRET" not in ran.output + listed.output + refused.output


def test_a_run_records_no_credentials_of_its_params_and_asks_for_them_again(config, cli):
    secrets = [
        "params.url=https://owl:SECRET@localhost/a.txt?page=2&token=SECRET",
        'params.storage_options={key="SECRET", anon=true}',
    ]
    run = rc.Experiment.from_file(config, secrets)
    params = attrs.make_class(
        "Params", {"url": attrs.field(type=str), "storage_options": attrs.field(type=dict)}
    )
    assert "token=SECRET" in run.params_as(params).url
    run.run()

    recorded = rc.Experiment.from_file(run.out / "resolved.toml")

    assert not [file for file in run.out.iterdir() if b"SECRET" in file.read_bytes()]
    assert recorded.params == {
        "url": "https://<withheld>@localhost/a.txt?page=2&token=<withheld>",
        "storage_options": {"key": "<withheld>", "anon": True},
    }
    with pytest.raises(rc.ConfigError, match=r"params\.url had credentials"):
        recorded.run()
    assert rc.Experiment.from_file(run.out / "resolved.toml", secrets).out == run.out


@pytest.mark.parametrize("key", ["encoder", "encoders.text"])
def test_the_table_shows_an_option_that_another_plugin_has_and_left_unset(cli, tmp_path, key):
    (tmp_path / "a.toml").write_text(
        f'problem = {{name = "rows", train = ["an owl"]}}\n{key} = {{name = "word", size = 10}}'
    )
    for name in ("word", "subword"):
        rc.Experiment.from_file(tmp_path / "a.toml", [f"{key}.name={name}", "run.workers=1"]).run()

    assert [row["settings"][f"{key}.size"] for row in table(cli, tmp_path / "runs")] == [None, 10]


def test_runs_share_no_state_and_one_that_is_killed_ends_alone(config, cli):
    (config.parent / "job.py").write_text(
        "import atexit, json, os, random, numpy.random\n"
        "def main(run):\n"
        "    global unclosed\n"
        "    (unclosed := (run.out / 'log').open('w')).write('kept')\n"
        "    if run.params['n'] == 2:\n"
        "        os.kill(os.getpid(), 9)\n"
        "    atexit.register((run.out / 'exited').touch)\n"
        "    json.calls = getattr(json, 'calls', 0) + 1\n"
        "    return {'calls': json.calls, 'a': random.random(), 'b': numpy.random.random()}\n"
    )

    cli("run", config, "--sweep=params.n=1,2,3")

    first, killed, last = table(cli, config.parent / "runs")
    assert "signal 9" in killed["error"]
    assert first["results"].pop("calls") == last["results"].pop("calls") == 1
    assert set(first["results"].values()).isdisjoint(last["results"].values())
    assert len(list(config.parent.glob("runs/*/exited"))) == 2
    assert sorted(file.read_text() for file in config.parent.glob("runs/*/log")) == [
        "",
        *["kept"] * 2,
    ]


def test_over_gives_the_mean_deviation_and_count_of_runs_that_differ_in_a_key(runs, cli, tmp_path):
    returns = "{'loss': run.params['rate'] * run.params['seed'] or float('nan'), 'note': 'x'}"
    for rate, seeds in {1: (1, 2, 6), 2: (5,), 3: (0, 1)}.items():
        for seed in seeds:
            runs({"rate": rate, "seed": seed}, returns)
    with pytest.raises(TypeError):
        runs({"rate": 1, "seed": None}, returns)
    folder, over = tmp_path / "runs", "--over=params.seed"

    rows = table(cli, folder, over, "--sort=-loss")

    assert [(row["settings"], len(row["runs"])) for row in rows] == [
        ({"params.rate": 2}, 1),
        ({"params.rate": 1}, 4),
        ({"params.rate": 3}, 2),
    ]
    assert [list(row["results"].values()) for row in rows] == [
        [10, None, 1],
        [3, pytest.approx(np.std([1, 2, 6], ddof=1)), 3],
        ["nan", None, 2],  # A seed that diverged is not left out of the mean.
    ]
    assert rows[1]["status"] == "3 finished, 1 failed" and "TypeError" in rows[1]["error"]
    header, first, *_ = csv.reader(io.StringIO(cli("runs", folder, over, "--csv").stdout))
    assert header[:6] == [
        "runs",
        "params.rate",
        "status",
        "loss.mean",
        "loss.deviation",
        "loss.count",
    ]
    assert (first[0], float(first[3])) == ("4", 3)
    assert cli("runs", folder, over).stdout.split()[:6] == header[:6]
    assert "'params.seed'" in cli("runs", folder, "--over=params.sed").stderr
    pytest.importorskip("matplotlib")
    (axes,) = draw_runs(RunTable(find_runs(folder), ["params.seed"]), None, ["loss"]).axes
    (bar,) = axes.collections[0].get_segments()[:1]
    assert list(axes.lines[0].get_ydata()) == [3, 10]
    assert bar[:, 1] == pytest.approx([3 - 7**0.5, 3 + 7**0.5])


def test_over_does_not_average_runs_of_different_code(runs, cli, tmp_path):
    for seed, loss in [(0, 1), (1, 1), (2, 9)]:
        runs({"seed": seed}, f"{{'loss': {loss}}}")

    rows = table(cli, tmp_path / "runs", "--over=params.seed", "--sort=loss")

    assert [(r["results"]["loss.mean"], r["results"]["loss.count"]) for r in rows] == [
        (1, 2),
        (9, 1),
    ]


def test_a_sweep_over_layouts_and_objectives_names_each(config, cli):
    settings = ["batches.length=512", "batches.batch_size=2", "batches.objective=masked_lm"]
    settings += ["encoder.reserved=['<mask>']", "batches.objective=", "batches.too_long=skip"]
    packed = ["batches.layout=packed", *settings]
    for each in (packed, settings[:4]):
        rc.Experiment.from_file(config, each).out  # noqa: B018

    shown = [row["settings"] for row in table(cli, config.parent / "runs")]

    assert {(each["batches.layout"], each["batches.objective.name"]) for each in shown} == {
        ("packed", None),
        ("windows", "masked_lm"),
    }


@pytest.mark.parametrize("kind, name", [("layout", "packed"), ("objective", "masked_lm")])
def test_a_layout_or_objective_outside_batches_is_refused(config, kind, name):
    with pytest.raises(rc.ConfigError, match=f"batches.{kind}"):
        rc.Experiment.from_file(config, [f"{kind}={name}"])


def test_runs_import_what_a_single_run_would(config, tmp_path):
    for folder in ("site-packages", "vendor"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "lantern.py").write_text(f"WHERE = {folder!r}")
    (tmp_path / "site-packages/lantern-1.dist-info").mkdir()
    (tmp_path / "job.py").write_text(
        f"import sys\nsys.path.insert(0, {str(tmp_path / 'vendor')!r})\nimport lantern\n"
        "def main(run):\n    return {'where': lantern.WHERE}"
    )
    path = os.pathsep.join([str(tmp_path / "site-packages"), *sys.path])

    sweep = command("run", config, "--sweep", "params.n=1,2")
    subprocess.run(sweep, env=os.environ | {"PYTHONPATH": path}, check=True, capture_output=True)

    rows = RunTable(find_runs(tmp_path / "runs")).rows
    assert [row.results["where"] for row in rows] == ["vendor", "vendor"]


def test_a_library_is_imported_ahead_of_the_runs_and_the_users_code_in_each(config, tmp_path):
    for folder, name in {"libraries": "lantern", "project": "owl"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"{name}.py").write_text("import os\nIMPORTER = os.getpid()")
    (tmp_path / "libraries/lantern-1.dist-info").mkdir()
    (tmp_path / "job.py").write_text(
        "import os, lantern, owl\n"
        "def main(run):\n    return {m.__name__: m.IMPORTER == os.getpid() for m in (lantern, owl)}"
    )
    path = os.pathsep.join([str(tmp_path / "libraries"), str(tmp_path / "project"), *sys.path])

    sweep = command("run", config, "--sweep", "params.n=1")
    subprocess.run(sweep, env=os.environ | {"PYTHONPATH": path}, check=True, capture_output=True)

    (row,) = RunTable(find_runs(tmp_path / "runs")).rows
    assert row.results == {"lantern": sys.platform != "linux", "owl": True}
