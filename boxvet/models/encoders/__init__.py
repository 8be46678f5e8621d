"""Images to embeddings, each computed once. The networks run in a child process, as the detector does."""

from boxvet.models.encoders.embeddings import View, embed
from boxvet.models.encoders.weights import Encoder, find_encoder

__all__ = ["Encoder", "View", "embed", "find_encoder"]
