import registry_core as rc


def test_the_splits_share_no_paragraph():
    problem = rc.problem("pydoc")

    texts = [example["text"] for example in problem.examples("all")]

    assert len(texts) == len(set(texts))
    assert problem.count("train") > 10 * problem.count("valid") > 300
