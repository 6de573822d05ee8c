"""Fetch a model's files from the Hugging Face hub, into the cache of its client."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import registry_core as rc


def snapshot(name: str, revision: str | None, any_of: Sequence[str]) -> Path | None:
    """The folder of the model's commit in the cache. None if it has none of those files."""
    for filename in any_of:
        try:
            if path := _fetch(name, revision, filename):
                return path.parent
        except rc.DownloadError:
            # Offline, a file that the model lacks looks like one that was never fetched.
            if not rc.offline() or filename == any_of[-1]:
                raise
    return None


def complete(folder: Path, name: str, revision: str | None, filenames: Sequence[str]) -> None:
    """Fetch into the snapshot `folder` each file that is not known to be there or to be lacking."""
    for filename in filenames:
        # The cache has REPO/snapshots/COMMIT/FILE, or else REPO/.no_exist/COMMIT/FILE.
        lack = folder.parents[1] / ".no_exist" / folder.name / filename
        if not ((folder / filename).exists() or lack.exists() or _fetch(name, revision, filename)):
            # The client records only the hub's own answer, not a mirror's. Offline use needs it.
            with contextlib.suppress(OSError):
                lack.parent.mkdir(parents=True, exist_ok=True)
                lack.touch()


def _fetch(name: str, revision: str | None, filename: str) -> Path | None:
    """None only if the hub answers that the model has no such file."""
    hub = rc.import_extra("huggingface_hub", "tokenizers")
    errors = rc.import_extra("huggingface_hub.errors", "tokenizers")
    try:
        offline = rc.offline()
        return Path(
            hub.hf_hub_download(name, filename, revision=revision, local_files_only=offline)
        )
    except Exception as error:  # The client lets the errors of its HTTP library through.
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, errors.GatedRepoError):
            reason = "the model is gated. Accept its terms on the hub, and set HF_TOKEN"
        elif isinstance(cause, errors.RevisionNotFoundError):
            reason = f"the model has no revision {rc.quote(revision)}"
        elif isinstance(cause, errors.RepositoryNotFoundError) or status in (401, 403):
            reason = (
                "there is no such model, or it is private or gated. Check the name, or set "
                "HF_TOKEN. It is not the path of a file here either"
            )
        elif status == 404:
            return None
        elif rc.offline():
            reason = "it is not in the cache, and REGISTRY_CORE_OFFLINE forbids downloads"
        else:
            # Not the client's own message, whose address may hold the password of a mirror.
            failure = f"HTTP {status}" if status else type(cause or error).__name__
            reason = f"the request failed ({failure}). Try again, or give the path of a copy"
        raise rc.DownloadError(
            f"Cannot fetch {filename} of {name!r} from the Hugging Face hub: {reason}."
        ) from error
