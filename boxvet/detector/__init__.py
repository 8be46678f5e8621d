"""Training and prediction, for teachers and students alike.

Every job runs in a child process, where Ultralytics and OpenVINO are cut off from the network and from the
user's own settings. The modules imported here load neither of them, nor torch.
"""

from boxvet.detector.jobs import Compute, Trained, describe, predict, train
from boxvet.detector.weights import starting_point

__all__ = ["Compute", "Trained", "describe", "predict", "starting_point", "train"]
