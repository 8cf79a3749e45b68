"""The flags of `detect`."""

import dataclasses
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.data_options import Fps
from ssn_tf.cli.delivery import DeliveryOptions
from ssn_tf.cli.writing import WritingOptions
from ssn_tf.core.errors import require
from ssn_tf.runtime.bundle import Precision
from ssn_tf.runtime.choice import BackendName
from ssn_tf.runtime.live.sources import Limits
from ssn_tf.runtime.readout import Mode


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectOptions(WritingOptions, DeliveryOptions, Limits):
    model: Annotated[Path, "The bundle that `export` wrote."]
    inputs: Annotated[
        tuple[str, ...],
        "Video or feature files, folders of them, URLs and /dev/video devices. NAME=SOURCE gives "
        "one a name.",
    ]
    cameras: Annotated[Path | None, "More inputs, with names and crops, in a JSON file."] = None
    crop: Annotated[
        tuple[float, ...] | None, "In place of the bundle's: left,top,right,bottom, from 0 to 1."
    ] = None
    ca_file: Annotated[
        Path | None, "A certificate to trust beside the system's, such as a camera's own, as PEM."
    ] = None
    realtime: Annotated[bool, "Plays files at their own speed, all at once, as cameras."] = False
    mode: Annotated[
        Mode | None,
        "`stream` reports an action soon after its end, and is the default for a camera. `offline` "
        "waits for more evidence, and is the default for files.",
    ] = None
    backend: Annotated[
        BackendName,
        "What runs the network. `auto` is tensorrt if there is a GPU, else onnxruntime.",
    ] = "auto"
    precision: Annotated[
        Precision | None, "The encoder's. By default fp16 on a GPU, if the bundle offers it."
    ] = None
    min_score: Annotated[
        float | None, "One threshold for every class, in place of the calibrated ones."
    ] = None
    early_warning: Annotated[
        bool, "Reports `started` while an action is under way, and then `ended` or `cancelled`."
    ] = False
    start_score: Annotated[
        float | None, "The threshold for `started`, in place of the calibrated one."
    ] = None
    proposal_file: Annotated[
        Path | None, "Spans to score, as ActivityNet results, in place of the model's own. Offline."
    ] = None
    fps: Fps = None
    annotations: Annotated[Path | None, "Labels, which are read only for each video's fps."] = None

    def __post_init__(self) -> None:
        DeliveryOptions.__post_init__(self)
        Limits.__post_init__(self)
        require(
            self.inputs or self.cameras,
            "Give a video, a folder of videos or a stream's URL. See --help.",
        )
        for name in ("min_score", "start_score"):
            require(0 <= (getattr(self, name) or 0) <= 1, f"--{name} must be from 0 to 1.")
        require(
            self.early_warning or self.start_score is None, "--start_score needs --early_warning."
        )
