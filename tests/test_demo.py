def test_the_first_commands_need_no_download(cli, tmp_path):
    prepared = cli("prepare", "pydoc", "--out", tmp_path / "ids", "--workers", 1)
    from_text = cli("show", "pydoc", "-n", 1)
    from_ids = cli("show", tmp_path / "ids", "-n", 1)

    assert prepared.exit_code == 0
    assert [line.split()[0] for line in prepared.stdout.splitlines()[-3:]] == [
        "train",
        "valid",
        "test",
    ]
    assert from_ids.stdout.splitlines()[0] == from_text.stdout.strip()
