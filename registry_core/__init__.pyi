from . import io, losses
from .arrays import Ragged, Texts, offsets_of
from .batching.iterator import Batches
from .batching.mixture import Mixture, mix
from .embeddings.table import Embeddings
from .errors import (
    ConfigError,
    DataError,
    DownloadError,
    Error,
    NotFoundError,
    PluginError,
    check_integer,
    quote,
    suggest,
)
from .experiment.experiment import Experiment
from .extras import import_extra
from .io.atomic import atomic_write
from .io.cache import offline
from .io.compression import COMPRESSED_SUFFIXES
from .io.downloads import Download
from .io.files import find_files
from .io.lines import (
    MAX_LINE_BYTES,
    codec_name,
    line_number,
    line_ranges,
    read_lines,
)
from .io.sources import extract
from .kernels.hashing import stable_hash, stable_uniform
from .kernels.span_table import SpanTable
from .kernels.spans import NumberedWords, Spans, find_words, mark_non_ascii
from .kernels.token_finder import TokenFinder
from .kernels.word_cache import WordCache
from .kinds.corpus_file import corpora
from .kinds.embedding_format import EmbeddingFormat
from .kinds.encoder import Encoder, Specials
from .kinds.exporter import Exporter
from .kinds.frame import Frame
from .kinds.layout import Layout, StreamLayout
from .kinds.objective import Noise, Objective
from .kinds.planning import Plan, Units
from .kinds.problem import Problem
from .kinds.sampler import Sampler
from .kinds.shipped import (
    embedding_format,
    encoder,
    exporter,
    problem,
    sampler,
    transform,
)
from .kinds.transform import Transform
from .preparing.learning import fit
from .preparing.pool import end_with_parent
from .preparing.prepare import prepare
from .registry.components import create, describe
from .registry.kinds import Kind
from .registry.plugins import hookimpl, require_core
from .registry.registration import register, unregister
from .rows.blocks import Block, fields_of, origins_of, take_rows, tally, with_origins
from .rows.copies import HeldOut
from .rows.origins import Dropped
from .rows.survey import Survey
from .rows.tracks import Encoded, Track
from .rows.values import Label
from .rows.workplace import SurveyResults
from .sampling.sample import Sample
from .store.dataset import Dataset, load
from .store.split import Split
from .version import __version__

__all__ = [
    "COMPRESSED_SUFFIXES",
    "MAX_LINE_BYTES",
    "Batches",
    "Block",
    "ConfigError",
    "DataError",
    "Dataset",
    "Download",
    "DownloadError",
    "Dropped",
    "EmbeddingFormat",
    "Embeddings",
    "Encoded",
    "Encoder",
    "Error",
    "Experiment",
    "Exporter",
    "Frame",
    "HeldOut",
    "Kind",
    "Label",
    "Layout",
    "Mixture",
    "Noise",
    "NotFoundError",
    "NumberedWords",
    "Objective",
    "Plan",
    "PluginError",
    "Problem",
    "Ragged",
    "Sample",
    "Sampler",
    "SpanTable",
    "Spans",
    "Specials",
    "Split",
    "StreamLayout",
    "Survey",
    "SurveyResults",
    "Texts",
    "TokenFinder",
    "Track",
    "Transform",
    "Units",
    "WordCache",
    "__version__",
    "atomic_write",
    "check_integer",
    "codec_name",
    "corpora",
    "create",
    "describe",
    "embedding_format",
    "encoder",
    "end_with_parent",
    "exporter",
    "extract",
    "fields_of",
    "find_files",
    "find_words",
    "fit",
    "hookimpl",
    "import_extra",
    "io",
    "line_number",
    "line_ranges",
    "load",
    "losses",
    "mark_non_ascii",
    "mix",
    "offline",
    "offsets_of",
    "origins_of",
    "prepare",
    "problem",
    "quote",
    "read_lines",
    "register",
    "require_core",
    "sampler",
    "stable_hash",
    "stable_uniform",
    "suggest",
    "take_rows",
    "tally",
    "transform",
    "unregister",
    "with_origins",
]
