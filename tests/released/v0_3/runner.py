"""Takes four more batches on each call, and keeps its place in the run's folder."""

import itertools
import json


def train(run):
    checkpoint = run.out / "checkpoint.json"
    state = json.loads(checkpoint.read_text()) if checkpoint.exists() else None
    batches = run.batches("train", state=state)
    rows = [batch["index"].tolist() for batch in itertools.islice(batches, 4)]
    checkpoint.write_text(json.dumps(batches.state_dict()))
    return {"rows": rows}
