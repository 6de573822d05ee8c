import functools
import hashlib
import http.server
import io
import json
import pickle
import re
import tarfile
import threading
import zipfile

import pytest

import registry_core as rc
from registry_plugins.problems import iwslt as plugin
from registry_plugins.problems.iwslt import releases


def xml(*talks):
    """A file of talks, each a docid and then the texts of its segments."""
    docs = (
        f'<doc docid="{talk}">\n<title>On moss</title>\n'
        + "".join(f'<seg id="{n}"> {text} </seg>\n' for n, text in enumerate(texts, 1))
        + "<reviewer></reviewer>\n</doc>\n"
        for talk, *texts in talks
    )
    return f'<?xml version="1.0"?>\n<mteval>\n<srcset>\n{"".join(docs)}</srcset>\n</mteval>\n'


def corpus(year=16, sets=("tst2013", "tst2014"), pair="de-en"):
    files = {}
    for side in pair.split("-"):
        files[f"train.tags.{pair}.{side}"] = f"<url>u</url>\n{side} one\n{side} two\n"
        for name in sets:
            files[f"IWSLT{year}.TED.{name}.{pair}.{side}.xml"] = xml((7, f"{side} {name}"))
    return files


def under(folder, files):
    return {f"{folder}/{name}": data for name, data in files.items()}


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def tgz(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(as_bytes(data))
            archive.addfile(member, io.BytesIO(as_bytes(data)))
    return packed.getvalue()


def lay_out(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(data))
    return folder


def rows(problem, split, **options):
    return [(row["source"], row["target"]) for row in problem.examples(split, **options)]


def pairs_of(*names):
    return [(f"de {name}", f"en {name}") for name in names]


@pytest.fixture
def train(tmp_path):
    def read(source, target):
        lay_out(tmp_path, {"train.tags.de-en.de": source, "train.tags.de-en.en": target})
        return rows(rc.problem("iwslt2016/de-en", path=tmp_path), "train")

    return read


@pytest.fixture
def valid(tmp_path):
    def read(source, target=None):
        files = {"de.xml": source, "en.xml": source if target is None else target}
        lay_out(tmp_path, {f"IWSLT16.TED.tst2013.de-en.{end}": files[end] for end in files})
        return rows(rc.problem("iwslt2016/de-en", path=tmp_path), "valid")

    return read


# The real files


def test_every_expected_set_is_reproduced(shared):
    entries = json.loads((shared / "expected/iwslt.json").read_text())
    assert len(entries) == 31
    for entry in entries:
        folder, file = entry["source"].split("/")[0], entry["source"].split("/")[-1]
        pair = re.search(r"\.(\w\w-\w\w)\.", file)[1]
        options = {"path": shared / "data/iwslt" / folder}
        if folder in ("2017-01-trnted", "2017-01-ted-test"):
            options["release"] = "bilingual"
        if named := re.search(r"(TEDX\.)?(dev|tst)\d+", file):
            options["test_set"] = named[0]
        problem = rc.problem(f"iwslt{folder[:4]}/{pair}", **options)

        found = rows(problem, "test" if named else "train")

        digest = hashlib.sha256("".join(f"{a}\t{b}\n" for a, b in found).encode()).hexdigest()
        assert (len(found), digest) == (entry["rows"], entry["sha256"]), file


def test_the_real_archive_gives_the_rows_of_its_folder(shared):
    paths = [
        shared / "data/iwslt" / name for name in ("2016-01-excerpt", "2016-01-excerpt-en-de.tgz")
    ]

    unpacked, packed = (rows(rc.problem("iwslt2016/en-de", path=path), "all") for path in paths)

    assert packed == unpacked
    assert len(packed) == 192 + 63 + 128


@pytest.mark.parametrize("split", ["valid", "test", "all"])
def test_real_files_that_are_cut_off_are_refused(shared, split):
    problem = rc.problem("iwslt2017/en-it", path=shared / "data/iwslt/2017-01-trnmted-excerpt")

    with pytest.raises(rc.DataError, match=r"2010\.en-it\.en\.xml, line \d+: .*incomplete"):
        rows(problem, split)


def test_counts_and_downloads_are_the_published_ones(shared, cache):
    published = json.loads((shared / "data/iwslt/downloads.json").read_text())["archives"]
    kinds = {
        "2017-01-trnmted": {"release": "multilingual"},
        "2017-01-trnted": {"release": "bilingual"},
    }
    for archive in published:
        year, options = archive["release"][:4], kinds.get(archive["release"], {})
        for pair, counts in archive["rows"].items():
            make = functools.partial(rc.problem, f"iwslt{year}/{pair}", **options)
            assert make().published_counts("train") == {"examples": counts.pop("train")}
            for name, count in counts.items():
                sets = [f"tst{year}" for year in range(2010, 2016)] if "-" in name else name
                assert make(test_set=sets).published_counts("test") == {"examples": count}
            if archive["url"]:
                with pytest.raises(rc.DownloadError, match=re.escape(archive["url"])):
                    make().files("train")
                assert releases.ARCHIVES[archive["file"][:-4]] == (
                    archive["bytes"],
                    archive["sha256"],
                )


# Pairs and sets


def test_every_direction_is_listed_with_each_family_on_one_line(cli):
    listed = json.loads(cli("list", "problems", "--json").stdout)

    sizes = {each["name"]: len(each["names"]) for each in listed if "iwslt" in each["name"]}
    assert sizes == {"iwslt2015/*": 2, "iwslt2016/*": 8, "iwslt2017/*": 30}


@pytest.mark.parametrize(
    ("name", "sets"),
    [
        ("iwslt2016/en-fr", ("tst2013", "tst2014")),
        ("iwslt2016/en-cs", ("tst2012", "tst2013")),
        ("iwslt2017/zh-en", ("dev2010", "tst2010")),
    ],
)
def test_default_sets_are_the_customary_ones(name, sets):
    problem = rc.problem(name)

    assert (problem.valid_set, problem.test_set) == sets
    assert problem == rc.problem(name, valid_set=[sets[0]]) == pickle.loads(pickle.dumps(problem))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("iwslt2016/de-fr", {}, "iwslt2016/de-en"),
        ("iwslt2016/cs-en", {"test_set": "tst2014"}, "tst2012, tst2013.$"),
        ("iwslt2016/en-de", {"valid_set": ["tst2010", "TEDX.dev2012"]}, "'TEDX.dev2012'. Choose"),
        ("iwslt2016/de-en", {"valid_set": []}, "valid_set names no set"),
        ("iwslt2016/de-en", {"pair": "en-de"}, "no option 'pair'"),
        ("iwslt2017/de-en", {"test_set": "tst2015"}, '`release` to "bilingual"'),
        ("iwslt2017/de-it", {"release": "bilingual"}, "no pair de-it.*ar-en, de-en"),
        ("iwslt2017/de-en", {"release": "trilingual"}, "'multilingual' or 'bilingual'"),
    ],
)
def test_what_does_not_exist_is_refused_with_what_does(name, options, message):
    with pytest.raises(rc.Error, match=message):
        rc.problem(name, **options)


def test_a_list_of_sets_is_read_in_the_order_given(tmp_path):
    path = lay_out(tmp_path, corpus())
    problem = rc.problem("iwslt2016/de-en", path=path, test_set=["tst2014", "tst2013"])

    assert rows(problem, "test") == pairs_of("tst2014", "tst2013")
    assert problem.published_counts("test") == {"examples": 1305 + 993}


def test_no_count_is_claimed_where_only_a_sum_is_published():
    assert rc.problem("iwslt2017/en-fr", test_set="tst2012").published_counts("test") == {}


# Finding the files

PAIR_ARCHIVE = tgz(under("./de-en", corpus()))
WHOLE_ARCHIVE = tgz({"2016-01/texts/de/en/de-en.tgz": PAIR_ARCHIVE})
LEVELS = ["", "2016-01", "2016-01/texts", "2016-01/texts/de", "2016-01/texts/de/en"]


@pytest.mark.parametrize(
    ("files", "path"),
    [
        *((under("2016-01/texts/de/en/de-en", corpus()), level) for level in LEVELS),
        *(({"2016-01/texts/de/en/de-en.tgz": PAIR_ARCHIVE}, level) for level in LEVELS),
        (corpus(), ""),
        ({"any name.tgz": PAIR_ARCHIVE}, "any name.tgz"),
        ({"any name.tgz": WHOLE_ARCHIVE}, "any name.tgz"),
        ({"2016-01.tgz": WHOLE_ARCHIVE}, ""),
    ],
)
def test_every_layout_gives_the_same_rows_and_is_left_as_it_was(tmp_path, files, path):
    before = sorted(lay_out(tmp_path, files).rglob("*"))

    found = rows(rc.problem("iwslt2016/de-en", path=tmp_path / path), "all")

    assert found == pairs_of("one", "two", "tst2013", "tst2014")
    assert sorted(tmp_path.rglob("*")) == before


def test_a_split_needs_only_its_own_files(tmp_path):
    problem = rc.problem("iwslt2016/de-en", path=lay_out(tmp_path, corpus(sets=["tst2014"])))

    assert len(rc.prepare(problem, "byte", splits="test")["test"]) == 1
    with pytest.raises(
        rc.DataError, match=r"tst2013.de-en.de.xml, of IWSLT 2016.*texts/de/en/de-en"
    ):
        rows(problem, "valid")


def test_the_release_decides_where_a_pair_is_looked_for(tmp_path):
    path = lay_out(tmp_path, under("de-en", corpus(17, ["dev2010"])))

    with pytest.raises(rc.DataError, match='`release` to "bilingual"'):
        rows(rc.problem("iwslt2017/de-en", path=path), "valid")
    problem = rc.problem("iwslt2017/de-en", path=path, release="bilingual")
    assert rows(problem, "valid") == pairs_of("dev2010")


def test_the_target_of_a_late_set_is_the_source_of_the_reverse_pair(tmp_path):
    for x, y in (("zh", "en"), ("en", "zh")):
        member = {f"{x}-{y}/IWSLT17.TED.tst2017.{x}-{y}.{x}.xml": xml((1, f"in {x}"))}
        lay_out(tmp_path, {f"2017-01-ted-test/texts/{x}/{y}/{x}-{y}.tgz": tgz(member)})

    problem = rc.problem("iwslt2017/zh-en", path=tmp_path, test_set="tst2017")

    assert rows(problem, "test") == [("in zh", "in en")]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("iwslt2016/de-en", {}, r"wit3\.fbk\.eu.*`path`.*2016-01\.tgz"),
        ("iwslt2017/zh-en", {"test_set": "tst2016"}, "2017-01-ted-test.*hlt-mt/WIT3.*`path`"),
        ("iwslt2017/de-en", {}, r"(?s)https://\S+/DeEnItNlRo-DeEnItNlRo\.tgz.*`path`"),
    ],
)
def test_what_cannot_be_downloaded_says_how_to_supply_it(name, options, message):
    with pytest.raises(rc.Error, match=message):
        rows(rc.problem(name, **options), "test")


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("REGISTRY_CORE_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("REGISTRY_CORE_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path
        server.shutdown()


@pytest.mark.parametrize(
    ("release", "name"), [("multilingual", "DeEnItNlRo-DeEnItNlRo"), ("bilingual", "de-en")]
)
def test_2017_downloads_itself_and_only_the_right_file_is_used(mirror, monkeypatch, release, name):
    archive = tgz(under(name, corpus(17, ["dev2010", "tst2010"])))
    lay_out(mirror, {f"{name}.tgz": archive})
    problem = rc.problem("iwslt2017/de-en", release=release)

    with pytest.raises(rc.DownloadError):
        monkeypatch.setitem(releases.ARCHIVES, name, (len(archive), "0" * 64))
        rows(problem, "all")
    monkeypatch.setitem(
        releases.ARCHIVES, name, (len(archive), hashlib.sha256(archive).hexdigest())
    )
    assert rows(problem, "all") == pairs_of("one", "two", "dev2010", "tst2010")


# Training files


@pytest.mark.parametrize(
    "line", ["<title>On moss</title>", ' <doc docid="7"> ', "</doc>", "<reviewer/>"]
)
def test_metadata_is_skipped(train, line):
    assert train(f"a\n{line}\nb\n", "A\n<url>u</url>\nB\n") == [("a", "A"), ("b", "B")]


@pytest.mark.parametrize(
    "line",
    ["Type <title> first.", "<title> is a tag.", "<Moss>", "<titles>", "Oh #*$!", "", "a &amp;  b"],
)
def test_sentences_that_resemble_metadata_are_kept(train, line):
    assert train(f"{line}\n", "x\n") == [(line, "x")]


def test_only_plain_white_space_is_trimmed_and_only_lf_ends_a_sentence(train):
    odd = "\u00a0a\rb\fc\x85d\u2028e\u2029f\u3000"

    assert train(f"\ufeff \t{odd} \r\n\ufeffb", "A\nB\n") == [(odd, "A"), ("\ufeffb", "B")]


@pytest.mark.parametrize("part_bytes", [16, 2**22])
@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("b\n", "<url>u</url>\n", r"de-en\.en, line 21: .*metadata.*de-en\.de"),
        ("b\nc\n", "B\n", r"de-en\.de and .*de-en\.en .*22 and 21.*line 22"),
        ("", "\n", "20 and 21"),
        (b"caf\xe9\n", "B\n", r"de-en\.de, line 21: .*UTF-8"),
    ],
)
def test_training_files_that_disagree_are_refused(
    train, monkeypatch, part_bytes, source, target, message
):
    monkeypatch.setattr(plugin, "_PART_BYTES", part_bytes)

    with pytest.raises(rc.DataError, match=message):
        train(b"a\n" * 20 + as_bytes(source), "longer\n" * 20 + target)


# XML files


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("Moss &amp; stone &lt;3 &#233;&#xE9; &amp;lt;", "Moss & stone <3 éé &lt;"),
        ("Q&A &nbsp; &#; &", "Q&A &nbsp; &#; &"),
        ("<![CDATA[a & &amp; <b>]]> &", "a & &amp; <b> &"),
        ("a<!-- <![CDATA[ --> <i>b</i> & c<?note x?>", "a b & c"),
        ("\ufeffa  b\u00a0", "\ufeffa  b\u00a0"),
        ("", ""),
    ],
)
def test_a_segment_is_all_the_text_inside_it(valid, written, text):
    assert valid("\ufeff" + xml(("E01", written)).replace("\n", "\r\n")) == [(text, text)]


def test_a_doctype_has_no_effect(valid, tmp_path):
    (tmp_path / "other.txt").write_text("other")
    doctype = (
        f'<!DOCTYPE mteval [<!ENTITY a "A"><!ENTITY b SYSTEM "{(tmp_path / "other.txt").as_uri()}">'
        '<!ATTLIST doc docid CDATA "9">]><mteval>'
    )
    plain = xml((7, "&a; &b;")).replace(' docid="7"', "")

    assert valid(plain.replace("<mteval>", doctype), plain) == [("&a; &b;", "&a; &b;")]


GOOD = xml((7, "a", "b"))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (
            xml((7, "a")),
            r"de\.xml, line 7.*'2'.*'7'.*en\.xml.*run out",
        ),
        (xml((7, "a", "b", "c")), r"de\.xml.*run out.*en\.xml.*segment '3'"),
        (xml(("07", "a", "b")), r"de\.xml.*'7'.*en\.xml.*'07'"),
        (xml((7,)), r"en\.xml has no segments"),
        (xml((7, "a", "1 < 2")), r"en\.xml, line 7: .*ill-formed"),
        (GOOD[:-20], r"en\.xml, line \d+: .*incomplete"),
        ("", r"en\.xml, line 1: .*incomplete"),
        (xml((7, "a", "é")).encode("latin-1"), r"en\.xml, line 7: .*UTF-8"),
        (GOOD.replace("</srcset>", "<seg>c</seg></srcset>"), r"en\.xml, line 10: .*not in a doc"),
    ],
)
def test_xml_that_is_broken_or_disagrees_is_refused(valid, target, message):
    with pytest.raises(rc.DataError, match=message):
        valid(GOOD, target)


# Shards and preparing


@pytest.fixture
def in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(plugin, "_PART_BYTES", 200)
    files = corpus()
    for side in ("de", "en"):
        lines = (f"{side} {n}\n" if n % 5 else "<url>u</url>\n" for n in range(40))
        files[f"train.tags.de-en.{side}"] = "".join(lines)
    return rc.problem("iwslt2016/de-en", path=lay_out(tmp_path, files))


@pytest.mark.parametrize("count", [1, 2, 3, 7, 34, 40])
def test_shards_are_disjoint_and_complete(in_parts, count):
    choices = [{"num_shards": count, "shard_id": number} for number in range(count)]

    shards = [rows(in_parts, "all", **choice) for choice in choices]

    assert len(in_parts.parts("train")) > 2
    whole = pairs_of(*(n for n in range(40) if n % 5), "tst2013", "tst2014")
    assert [row for shard in shards for row in shard] == whole
    assert list(map(len, shards)) == [in_parts.count("all", **choice) for choice in choices]


def test_one_vocabulary_spells_both_sides_and_an_excerpt_is_marked(in_parts):
    data = rc.prepare(in_parts, workers=1)

    row = data["train"][31]
    assert [data.encoder.decode(row[side][:-1].tolist()) for side in row] == ["de 39", "en 39"]
    assert data.manifest.recipe.problem.name == "iwslt2016/de-en"
    assert "32 examples, not 196,884" in data.caveats()[0]


@pytest.mark.parametrize("place", ["", "data/2017-01-trnted/texts/de/en/"])
def test_the_hubs_zip_is_found_inside_a_folder(tmp_path, place):
    (tmp_path / place).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(tmp_path / place / "de-en.zip", "w") as archive:
        for name, text in under("de-en", corpus(17, ["dev2010", "tst2010"])).items():
            archive.writestr(name, text)
    problem = rc.problem("iwslt2017/de-en", release="bilingual", path=tmp_path)

    assert rows(problem, "all") == pairs_of("one", "two", "dev2010", "tst2010")
    assert "IWSLT 2017 Evaluation Campaign" in problem.citation


def test_a_failed_download_names_the_hubs_zip():
    with pytest.raises(rc.DownloadError, match=r"IWSLT/iwslt2017/resolve/.*de-en\.zip"):
        rows(rc.problem("iwslt2017/de-en", release="bilingual"), "valid")


def test_the_hubs_zip_is_downloaded_where_the_older_archive_is_gone(mirror, monkeypatch):
    with zipfile.ZipFile(mirror / "en-de.zip", "w") as archive:
        for name, text in under("en-de", corpus(17, ["dev2010"], "en-de")).items():
            archive.writestr(name, text)
    data = (mirror / "en-de.zip").read_bytes()
    monkeypatch.setitem(releases.ZIPS, "en-de", (len(data), hashlib.sha256(data).hexdigest()))

    found = rows(rc.problem("iwslt2017/en-de", release="bilingual"), "valid")

    assert found == [("en dev2010", "de dev2010")]


def test_one_set_cannot_be_both_valid_and_test(tmp_path):
    lay_out(tmp_path, corpus())
    problem = rc.problem("iwslt2016/de-en", path=tmp_path, valid_set=["tst2013", "tst2014"])

    assert len(rc.prepare(problem, "byte", splits=["train", "test"], workers=1)) == 2
    with pytest.raises(rc.ConfigError, match=r"tst2014 .*both"):
        rc.prepare(problem, "byte", workers=1)


def test_the_talk_id_is_a_value_on_request(tmp_path):
    talks = '<url>u</url>\n<talkid>12</talkid>\na\nb\n<doc docid="E5">\nc\n'
    lay_out(tmp_path, corpus() | {f"train.tags.de-en.{side}": talks for side in ("de", "en")})
    problem = rc.problem("iwslt2016/de-en", path=tmp_path, talk_id=True)

    assert [row["talk_id"] for row in problem.examples("all")] == ["12", "12", "E5", "7", "7"]
    assert rc.prepare(problem, "byte", workers=1)["train"][2]["talk_id"] == "E5"
    lay_out(tmp_path, corpus())
    with pytest.raises(rc.DataError, match="line 2: no talkid"):
        problem.count("train")
