"""The machines that train together: this one alone, or the workers of TF_CONFIG."""

import dataclasses
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

import tensorflow as tf

from ssn_tf.core import nvidia
from ssn_tf.core.errors import InputError, counted, listing, log, require

Result = TypeVar("Result")

# What a collective raises once another worker has gone.
PEER_LOST = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)

_CUDA = 12  # That of its `and-cuda` extra.
_SHAPE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


@dataclasses.dataclass(frozen=True)
class Cluster:
    strategy: tf.distribute.Strategy
    rank: int = 0  # The chief's is 0.
    size: int = 1

    @classmethod
    def alone(cls) -> "Cluster":
        """Every visible GPU, or else the CPU."""
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        return cls(tf.distribute.MirroredStrategy([device.name for device in devices]))

    @classmethod
    def join(cls) -> "Cluster":
        """Waits for all the workers. It must come before any other work in TensorFlow."""
        try:
            config = json.loads(os.environ["TF_CONFIG"])
            chiefs, workers = (config["cluster"].get(kind, []) for kind in ("chief", "worker"))
            rank = {"chief": 0, "worker": len(chiefs)}[config["task"]["type"]]
            rank, size = rank + int(config["task"]["index"]), len(chiefs) + len(workers)
            if not 0 <= rank < size:
                raise ValueError("the task is not in the cluster")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"TF_CONFIG: {error!r}. Unset it, or give it like {_SHAPE}") from error
        log.info(f"Worker {rank + 1} of {size}. Waiting for the others.")
        return cls(tf.distribute.MultiWorkerMirroredStrategy(), rank, size)

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def led(self, work: Callable[[], Result]) -> Result | None:
        """The chief works while the others wait. If it fails, they all stop."""
        try:
            result = work() if self.is_chief else None
        except (InputError, OSError):
            self._total(tf.constant(1))
            raise
        require(not self._total(tf.constant(0)), "The chief has stopped. Its log says why.")
        return result

    def follow_chief(self, variables: Sequence[tf.Variable]) -> None:
        """Gives every worker the chief's values, so that it alone needs the checkpoints."""
        for variable in variables if self.size > 1 else ():
            value = tf.convert_to_tensor(variable)
            variable.assign(self._total(value if self.is_chief else tf.zeros_like(value)))

    def chiefs_text(self, text: str) -> str:
        """Gives every worker the chief's, since they may share no disk."""
        codes = tf.constant(list(text.encode()) * self.is_chief, tf.float32)
        count = int(self._total(tf.constant(float(len(codes)))))
        codes = self._total(codes if self.is_chief else tf.zeros(count))
        return bytes(map(int, codes.numpy())).decode()

    def _total(self, value: tf.Tensor) -> tf.Tensor:
        """The sum of one value from each worker."""
        if self.size == 1:
            return value
        # A GPU's collectives refuse int32. A float64 holds any count exactly.
        sent = value if value.dtype.is_floating else tf.cast(value, tf.float64)
        per_worker = self.strategy.num_replicas_in_sync // self.size
        shares = self.strategy.experimental_distribute_values_from_function(
            lambda replica: sent * int(replica.replica_id_in_sync_group % per_worker == 0)
        )
        return tf.cast(self.strategy.reduce("sum", shares, axis=None), value.dtype)


def on_gpus(strategy: tf.distribute.Strategy) -> bool:
    return "GPU" in strategy.extended.worker_devices[0]


def name_devices() -> None:
    """Says what will train and, if there is a GPU that will not, why."""
    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        names = listing(each.get("device_name", "unnamed") for each in details)
        log.info(f"Training on {counted(len(gpus), 'GPU')}: {names}.")
    elif (driver := nvidia.driver()).has_gpu and not tf.config.list_physical_devices("GPU"):
        reason = driver.fault or f"TensorFlow cannot use the {driver.gpu}. {_remedy(driver)}"
        log.warning(f"Training on the CPU, which is far slower. {reason}")
    else:
        log.info("Training on the CPU.")


def _remedy(driver: nvidia.Driver) -> str:
    if sys.platform == "win32":
        return "On Windows it has no GPU support: train in WSL 2."
    if not tf.test.is_built_with_cuda():
        return "This build of it has no CUDA, as on ARM: use NVIDIA's, or train on another machine."
    if driver.cuda and driver.cuda[0] < _CUDA:
        return f"It needs a driver for CUDA {_CUDA} or newer, from release 525 on."
    return 'CUDA\'s libraries seem to be missing. In the ssn_tf folder: pip install ".[train,cuda]"'


def start_again() -> NoReturn:
    """A cluster cannot take a worker back. So the others start afresh too, and wait for it."""
    log.warning("Another worker has gone. Start it again, and training will go on.")
    sys.stdout.flush()
    os.execv(sys.executable, sys.orig_argv)
