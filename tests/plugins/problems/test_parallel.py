import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import registry_core as rc
from registry_core.io import parts

PAIRS = [("Moos wächst.", "Moss grows."), ('"Ja', ' "Yes" '), ("a\rb\fc\x85d\u2028e\u2029f", "g")]
MANY = [(f"Satz {number}", f"the sentence number {number}") for number in range(200)]


def side(pairs, place):
    return "".join(f"{pair[place]}\n" for pair in pairs)


def tabbed(pairs):
    return "".join("\t".join(pair) + "\n" for pair in pairs)


@pytest.fixture
def two(save):
    def options(source, target, suffix=""):
        return {"train_source": save(f"a.de{suffix}", source), "train_target": save("a.en", target)}

    return options


@pytest.fixture(params=["two files", "tabs", "header", "JSON Lines", "Parquet"])
def stored(request, save, two, tmp_path):
    """Saves pairs in one of the layouts, and gives the options that read them."""

    def options(pairs):
        records = [{"target": target, "source": source} for source, target in pairs]
        match request.param:
            case "two files":
                return two(side(pairs, 0), side(pairs, 1))
            case "tabs":
                return {"path": save("a.tsv", tabbed(pairs))}
            case "header":
                return {"path": save("a.txt", tabbed([("Source", "Target"), *pairs]))}
            case "JSON Lines":
                return {"path": save("a.jsonl", "\n".join(map(json.dumps, records)))}
        pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet", row_group_size=20)
        return {"path": tmp_path / "a.parquet"}

    return options


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", 1000)


def rows(split="train", choice=None, **options):
    examples = rc.problem("parallel", **options).examples(split, **choice or {})
    return [(row["source"], row["target"]) for row in examples]


def test_only_lf_ends_a_line_so_pairs_stay_aligned(stored):
    assert rows(**stored(PAIRS)) == PAIRS


def test_pairs_are_kept_or_dropped_whole_and_counted(stored, cli, tmp_path):
    options = stored([("a", "A"), ("", ""), (" ", "\u3000"), ("b", ""), (" ", "C"), ("d", "D")])

    rc.prepare(rc.problem("parallel", **options), "byte", out=tmp_path / "out")

    assert rows(**options) == [("a", "A"), ("b", ""), ("", "C"), ("d", "D")]
    summary = cli("info", tmp_path / "out").stdout
    assert "blank pairs skipped: 2" in summary
    assert "empty source: 1" in summary
    assert "empty target: 1" in summary


@pytest.mark.parametrize("count", [1, 2, 7])
def test_large_files_are_cut_and_shards_are_disjoint_and_complete(stored, small_parts, count):
    options = stored(MANY)

    shards = [rows(choice={"num_shards": count, "shard_id": n}, **options) for n in range(count)]

    assert len(rc.problem("parallel", **options).parts("train")) > 4
    assert [row for shard in shards for row in shard] == MANY


@given(
    pairs=st.lists(st.tuples(st.text("aé", min_size=1), st.text("b苔", min_size=1)), min_size=1),
    size=st.integers(2, 60),
    ends=st.tuples(*[st.sampled_from(["", "\n", "\n\n \n"])] * 2),
)
def test_two_files_stay_in_step_wherever_they_are_cut(two, monkeypatch, pairs, size, ends):
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", size)
    source, target = (side(pairs, place)[:-1] + ends[place] for place in (0, 1))

    assert rows(**two("\ufeff" + source.replace("\n", "\r\n"), target)) == pairs


def test_sides_stay_in_step_across_blocks_of_different_lengths(two):
    pairs = [(str(number), f"{number:>200}") for number in range(5000)]
    source = gzip.compress(side(pairs, 0).encode("utf-16"))

    assert rows(encoding="utf-16", **two(source, side(pairs, 1).encode("utf-16"), ".gz")) == pairs


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(("source", "target"), [(200, 199), (3, 200), (200, 0), (0, 200)])
def test_unequal_files_fail_with_both_names_and_counts(two, small_parts, suffix, source, target):
    data = side(MANY[:source], 0).encode()
    options = two(gzip.compress(data) if suffix else data, side(MANY[:target], 1), suffix)

    with pytest.raises(
        rc.DataError, match=rf"a\.de.* and .*a\.en have {source} and {target} lines"
    ):
        rows(**options)


def test_unequal_plain_files_give_no_pair_at_all(two):
    with pytest.raises(rc.DataError, match="200 and 199"):
        rows(choice={"num_samples": 1}, **two(side(MANY, 0), side(MANY[1:], 1)))


def test_several_files_a_side_are_paired(save, tmp_path):
    for name in ("1.de", "2.de", "1.en", "2.en"):
        save(name, name)
    options = {"test_source": tmp_path / "*.de", "test_target": tmp_path / "*.en"}

    assert rows("test", **options) == [("1.de", "1.en"), ("2.de", "2.en")]
    save("3.en", "")
    with pytest.raises(rc.DataError, match="2 and 3 files"):
        rows("test", **options)


@pytest.mark.parametrize(
    "form", ["{stem}.{side}", "{side}/{stem}.txt", "{side}_{stem}.txt", "{stem}/{side}/a.txt"]
)
def test_partners_are_found_by_name_not_by_sorting(tmp_path, form):
    stems = ["news", "news.extra", "news-2", "news10"]
    for stem in stems:
        for language in ("de", "fr"):
            file = tmp_path / form.format(stem=stem, side=language)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(stem)
    source, target = (tmp_path / form.format(stem="*", side=each) for each in ("de", "fr"))

    assert sorted(rows(train_source=source, train_target=target)) == sorted(
        zip(stems, stems, strict=True)
    )


def test_where_names_cannot_tell_only_lists_pair_files(save, tmp_path):
    sources, targets = (
        [save(name, name) for name in side] for side in (["b.de", "a.de"], ["a.fr", "c.fr"])
    )

    with pytest.raises(rc.DataError, match=r"names do not tell .*b\.de"):
        rows(train_source=tmp_path / "*.de", train_target=tmp_path / "*.fr")
    assert rows(train_source=sources, train_target=targets) == [("b.de", "a.fr"), ("a.de", "c.fr")]


@pytest.mark.parametrize(
    "header",
    [
        ("de", "en"),
        ("DE", "en-GB"),
        ("deu_Latn", "eng_Latn"),
        ("German", "English"),
        ("src", "tgt"),
    ],
)
def test_a_header_of_languages_is_no_pair(save, header):
    path = save("a.tsv", tabbed([header, ("Hund", "dog")]))

    with pytest.raises(rc.DataError, match=r"line 1: .*header.*`source_field`"):
        rows(path=path)
    assert rows(path=path, source_field=header[1], target_field=header[0]) == [("dog", "Hund")]
    assert rows(path=path, format="lines")[0] == header


@pytest.mark.parametrize("telling", ['"Tea?" "Yes."', 'Say "moss"', '"Unclosed'])
def test_quotes_are_text_in_a_file_that_no_spreadsheet_could_have_written(
    save, small_parts, telling
):
    pairs = [('"Tee?"', '"喝茶吗？""好。"')] * 30 + MANY + [(telling, "a")]

    assert rows(path=save("a.txt", tabbed(pairs))) == pairs


def test_the_real_tatoeba_file_keeps_its_quotes(shared):
    path = shared / "data/own-text/tatoeba-cmn.txt"

    assert tabbed(rows(path=path)) == path.read_text(encoding="utf-8")
    assert len(rows(path=path)) == 19_577


def test_a_tab_separated_file_may_be_saved_on_windows_with_blank_lines(save):
    data = "\ufeff\r\n" + tabbed([("source", "target"), *PAIRS]).replace("\n", "\r\n\r\n\t\t\r\n")

    assert rows(path=save("my pairs [1].TSV", data)) == PAIRS


SPEECH = [("Ja", "Yes"), ('Sag "Moos"', 'Say "moss"'), ('"Nein"', '"No"')]


def as_spreadsheet(pairs, quoting):
    file = io.StringIO()
    csv.writer(file, delimiter="\t", quoting=quoting).writerows(pairs)
    return file.getvalue()


@pytest.mark.parametrize(("quoting", "line"), [(csv.QUOTE_MINIMAL, 2), (csv.QUOTE_ALL, 1)])
def test_quotes_that_may_be_a_spreadsheets_need_the_option(save, quoting, line):
    path = save("a.tsv", as_spreadsheet(SPEECH, quoting))

    with pytest.raises(rc.DataError, match=f"line {line}: .*`quoted`"):
        rows(path=path)
    assert rows(path=path, quoted=True) == SPEECH
    assert rows(path=path, quoted=False)[2] == ('"""Nein"""', '"""No"""')


def test_quotes_that_can_mean_only_one_thing_need_no_option(save):
    with_quoted_header = as_spreadsheet([("source", "target"), *SPEECH], csv.QUOTE_ALL)

    assert rows(path=save("a.tsv", with_quoted_header)) == SPEECH
    assert rows(path=save("a.tsv", tabbed(SPEECH[::-1]))) == SPEECH[::-1]


def test_fields_are_chosen_by_name(save, tmp_path):
    record = {"translation": {"de": "Moos", "en": "moss"}}
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "a.parquet")
    nested = {"source_field": "translation.de", "target_field": "translation.en"}
    table = save("a.tsv", "id\ten\tde\n1\tmoss\tMoos\n")

    assert rows(path=save("a.jsonl", json.dumps(record)), **nested) == [("Moos", "moss")]
    assert rows(path=tmp_path / "a.parquet", **nested) == [("Moos", "moss")]
    assert rows(path=table, source_field="de", target_field="en") == [("Moos", "moss")]


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("a.tsv", tabbed(MANY) + "\nno tab\n", {}, r"a\.tsv, line 202: .*has 1"),
        ("a.tsv", "a\tb\tc\n", {}, "line 1: .*`columns`"),
        ("a.tsv", "id\tsource\ttarget\na\tb\n", {}, "line 2: .*has 2"),
        ("a.tsv", "a\tb\n", {"source_field": "de"}, "no column 'de'"),
        ("a.jsonl", '{"source": "a"}', {}, "line 1: .*no field 'target'.*`target_field`"),
        ("a.csv", "a,b\n", {}, "no column 'source'.*`columns`"),
        ("a.tsv", "My corpus\tv2\n\nsource\ttarget\na\tb\n", {}, "line 3 .*header"),
    ],
    ids=range(7),
)
def test_a_bad_row_is_refused_with_its_line(save, small_parts, name, data, options, message):
    with pytest.raises(rc.DataError, match=message):
        rows(path=save(name, data), **options)


def test_records_are_not_taken_for_the_lines_of_a_side(two):
    with pytest.raises(rc.DataError, match=r"a\.de\.jsonl holds records"):
        rows(**two('{"text": "a"}', "A", ".jsonl"))


@pytest.mark.parametrize(
    "options", [{"valid_source": "a"}, {"valid": "a", "valid_source": "b", "valid_target": "c"}]
)
def test_a_split_is_two_sides_or_one_file(options):
    with pytest.raises(rc.ConfigError, match="valid_target"):
        rc.problem("parallel", **options)


def test_valid_fraction_keeps_pairs_whole_and_a_source_on_one_side(stored):
    pairs = MANY + [(source, "another translation") for source, _ in MANY]
    options = stored(pairs) | {"valid_fraction": 0.25}

    train, valid = rows("train", **options), rows("valid", **options)

    assert sorted(train + valid) == sorted(pairs)
    assert dict(train).keys().isdisjoint(dict(valid))


def test_swapping_the_sides_is_another_dataset(two, tmp_path):
    source, target = two("a\n", "b\n").values()
    rc.prepare(rc.problem("parallel", train_source=source, train_target=target), out=tmp_path / "o")
    swapped = rc.problem("parallel", train_source=target, train_target=source)

    with pytest.raises(rc.ConfigError, match="have changed"):
        rc.prepare(swapped, out=tmp_path / "o")


def test_train_loses_the_pairs_that_are_valids_with_their_sides_swapped(save):
    pairs = MANY + [pair[::-1] for pair in MANY]
    options = {"path": save("a.tsv", tabbed(pairs)), "valid_fraction": 0.25}

    valid = rows("valid", **options)

    assert rows(**options) == [p for p in pairs if p not in valid and p[::-1] not in valid]


def test_a_first_pair_of_two_letter_words_is_no_header(save):
    assert rows(path=save("a.tsv", "Go\tVa\nRun\tCours\n")) == [("Go", "Va"), ("Run", "Cours")]
