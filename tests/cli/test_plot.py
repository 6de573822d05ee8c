import json
import sys

import pytest

import registry_core as rc
from registry_core.cli.plot import draw_dataset
from small_datasets import prepare_ids

SOURCE, TARGET = [[5, 1], [5, 1], [5, 6, 7, 1], [1]], [[9, 9, 1]] * 4


@pytest.fixture
def pairs(tmp_path):
    return prepare_ids(tmp_path / "ids", {"train": {"source": SOURCE, "target": TARGET}}, 10)


def test_each_field_has_its_histogram_and_its_curve(pairs):
    source, target, ranks = draw_dataset(pairs).axes

    assert source.patches[0].get_data().values.tolist() == [25, 50, 0, 25]
    assert target.patches[0].get_data().values.tolist() == [0, 0, 100]
    assert [line.get_ydata().tolist() for line in ranks.lines] == [[4, 3, 1, 1], [8, 4]]


def test_one_huge_example_is_mentioned_and_does_not_squeeze_the_rest(tmp_path):
    rows = [[5, 1]] * 2000 + [[5] * 9999 + [1]]

    lengths, _ = draw_dataset(prepare_ids(tmp_path, {"train": {"text": rows}}, 10)).axes

    assert lengths.get_xlim()[1] < 5
    assert "the longest has 10,000" in lengths.get_xlabel()


@pytest.mark.parametrize(("name", "start"), [("new/a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_the_extension_chooses_the_format_and_json_stays_json(pairs, tmp_path, cli, name, start):
    result = cli("info", pairs.path, "--json", "--plot", tmp_path / name)

    assert (tmp_path / name).read_bytes().startswith(start)
    assert json.loads(result.stdout)["fields"] == ["source", "target"]


def test_a_file_that_is_no_picture_is_not_overwritten(pairs, cli):
    result = cli("info", pairs.path, "--plot", pairs.path / "manifest.json")

    assert result.exit_code == 1
    assert ".png" in result.stderr
    assert cli("verify", pairs.path).exit_code == 0


def test_a_plugin_cannot_be_plotted(tmp_path, cli):
    assert "--plot" in cli("info", "byte", "--plot", tmp_path / "a.png").stderr


def test_a_missing_library_gives_the_install_command(pairs, tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)

    assert "pip install 'matplotlib" in cli("info", pairs.path, "--plot", tmp_path / "a.png").stderr


def test_a_plot_is_never_input(cli, pairs, tmp_path):
    (tmp_path / "a.txt").write_text("owl\n")

    assert cli("info", pairs.path, "--plot", tmp_path / "a.svg").exit_code == 0

    assert rc.find_files(tmp_path) == [tmp_path / "a.txt"]


def test_a_plot_replaces_an_earlier_plot_but_no_other_file(cli, pairs, tmp_path):
    (tmp_path / "a.svg").write_text("mine")
    plot = ["info", pairs.path, "--plot", tmp_path / "a.svg"]

    assert "Give --force" in cli(*plot).stderr and (tmp_path / "a.svg").read_text() == "mine"
    assert cli(*plot, "--force").exit_code == cli(*plot).exit_code == 0
