"""Feed batches to the models and the trainers of Hugging Face transformers."""

from registry_core.extras import import_extra

for _library in ("torch", "transformers", "accelerate"):
    import_extra(_library, "transformers")

# ruff: noqa: E402
from registry_core.transformers.dataset import to_dataset
from registry_core.transformers.inputs import model_inputs
from registry_core.transformers.trainers import Seq2SeqTrainer, Trainer

__all__ = ["Seq2SeqTrainer", "Trainer", "model_inputs", "to_dataset"]
