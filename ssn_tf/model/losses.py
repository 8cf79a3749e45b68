"""The multi-task loss of the dense step: Eq. 2 and 3, with completeness valued by IoU."""

from collections.abc import Mapping

from keras import ops

from ssn_tf.model.heads import REGRESSION_UNIT
from ssn_tf.model.types import Tensor

POSITIVE_IOU = 0.5
_BACKGROUND_IOU = 0.05
_INCOMPLETE_IOU, _COMPLETE_IOU = 0.3, 0.9


def dense_losses(
    outputs: Mapping[str, Tensor], ious: Tensor, regression_targets: Tensor
) -> dict[str, Tensor]:
    """Each loss by example [batch], so that it does not matter how a batch is split.

    Args:
        outputs: From `Heads`.
        ious: [batch, N, K], each candidate's best overlap with an action of each class.
        regression_targets: [batch, N, K, 2], towards those actions.
    """
    log_activity = ops.log_softmax(outputs["activity"])
    best = ops.max(ious, axis=-1)
    label = ops.where(best >= POSITIVE_IOU, ops.argmax(ious, axis=-1) + 1, 0)
    clear_cut = ops.cast(ops.logical_or(best >= POSITIVE_IOU, best < _BACKGROUND_IOU), "float32")
    activity = -clear_cut * ops.sum(ops.one_hot(label, ious.shape[-1] + 1) * log_activity, axis=-1)

    # The loss is on the product that ranks detections, P(class) P(complete | class).
    log_score = log_activity[..., 1:] + ops.log_sigmoid(outputs["completeness"])
    quality = ops.clip((ious - _INCOMPLETE_IOU) / (_COMPLETE_IOU - _INCOMPLETE_IOU), 0, 1)
    completeness = -quality * log_score - (1 - quality) * ops.log(1 + 1e-6 - ops.exp(log_score))

    error = ops.abs(outputs["regression"] - regression_targets) / REGRESSION_UNIT
    smooth_l1 = ops.sum(ops.where(error < 1, error**2 / 2, error - 0.5), axis=-1)
    regression = ops.cast(ious >= POSITIVE_IOU, "float32") * smooth_l1
    return {
        "activity": ops.mean(activity, axis=-1),
        "completeness": ops.mean(ops.sum(completeness, axis=-1), axis=-1),
        "regression": ops.mean(ops.sum(regression, axis=-1), axis=-1),
    }
