"""Python runs this at the start of each process that a test launches, so deprecations fail jobs and commands too."""

import warnings

for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
    # Ultralytics and OpenVINO call torch for us, so what torch is about to take from them breaks boxvet as well.
    warnings.filterwarnings("error", category=category, module=r"(boxvet|ultralytics|openvino)(\.|$)")
