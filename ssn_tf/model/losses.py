"""The multi-task loss, Eq. 2 and 3. Each part is by example, so a batch can be split at will."""

from collections.abc import Callable, Mapping

from keras import ops

from ssn_tf.core.anchors import POSITIVE_IOU
from ssn_tf.model import Tensor
from ssn_tf.model.heads import REGRESSION_UNIT, Heads

_BACKGROUND_IOU = 0.05
_COMPLETE_IOU = 0.9
_HARDEST_ONE_IN = 6


def sparse_losses(
    outputs: Mapping[str, Tensor],
    labels: Tensor,
    complete: Tensor,
    regression_targets: Tensor,
    heads: Heads,
    hardest: Callable[[Tensor, Tensor, int], Tensor],
    incomplete_is_active: bool = True,
) -> dict[str, Tensor]:
    """The paper's losses [batch], for the heads that learn.

    Args:
        outputs: From `heads`, for one proposal an example.
        labels: [batch], 0 for background and k + 1 for class k.
        complete: [batch], true for the positives. The other actions are incomplete.
        regression_targets: [batch, 2].
        heads: Says which of them are switched on.
        hardest: OHEM. Marks, among some examples, the one in so many with the highest loss.
        incomplete_is_active: Whether incomplete proposals enter the activity loss.
    """
    incomplete = ops.logical_and(labels > 0, ops.logical_not(complete))
    true_class = ops.one_hot(labels, heads.classes + 1)[:, 1:]

    def mined(losses: Tensor, always: Tensor) -> Tensor:
        counted = ops.logical_or(always, hardest(losses, incomplete, _HARDEST_ONE_IN))
        return ops.where(counted, losses, 0.0)

    if heads.judges_completeness:
        logits = ops.sum(true_class * outputs["completeness"], axis=-1)
        activity = ops.sparse_categorical_crossentropy(labels, outputs["activity"], True)
        losses = {
            "activity": activity if incomplete_is_active else ops.where(incomplete, 0.0, activity),
            "completeness": mined(ops.softplus(ops.where(complete, -logits, logits)), complete),
        }
    else:  # One classifier, to which an incomplete proposal is background.
        labels = ops.where(complete, labels, 0)
        activity = ops.sparse_categorical_crossentropy(labels, outputs["activity"], True)
        losses = {"activity": mined(activity, ops.logical_not(incomplete))}
    if heads.regresses:
        moves = ops.sum(true_class[..., None] * outputs["regression"], axis=1)
        losses["regression"] = ops.where(complete, _smooth_l1(moves, regression_targets), 0.0)
    return losses


def dense_losses(
    outputs: Mapping[str, Tensor], ious: Tensor, regression_targets: Tensor, incomplete_iou: float
) -> dict[str, Tensor]:
    """The dense step's losses [batch], in which completeness is valued by IoU.

    Args:
        outputs: From `Heads`.
        ious: [batch, N, K], each candidate's best overlap with an action of each class.
        regression_targets: [batch, N, K, 2], towards those actions.
        incomplete_iou: The overlap up to which a candidate should score 0.
    """
    log_activity = ops.log_softmax(outputs["activity"])
    best = ops.max(ious, axis=-1)
    label = ops.where(best >= POSITIVE_IOU, ops.argmax(ious, axis=-1) + 1, 0)
    clear_cut = ops.cast(ops.logical_or(best >= POSITIVE_IOU, best < _BACKGROUND_IOU), "float32")
    activity = -clear_cut * ops.sum(ops.one_hot(label, ious.shape[-1] + 1) * log_activity, axis=-1)

    # The loss is on the product that ranks detections, P(class) P(complete | class).
    log_score = log_activity[..., 1:] + ops.log_sigmoid(outputs["completeness"])
    quality = ops.clip((ious - incomplete_iou) / (_COMPLETE_IOU - incomplete_iou), 0, 1)
    completeness = -quality * log_score - (1 - quality) * ops.log(1 + 1e-6 - ops.exp(log_score))

    smooth_l1 = _smooth_l1(outputs["regression"], regression_targets)
    regression = ops.cast(ious >= POSITIVE_IOU, "float32") * smooth_l1
    return {
        "activity": ops.mean(activity, axis=-1),
        "completeness": ops.mean(ops.sum(completeness, axis=-1), axis=-1),
        "regression": ops.mean(ops.sum(regression, axis=-1), axis=-1),
    }


def _smooth_l1(moves: Tensor, targets: Tensor) -> Tensor:
    error = ops.abs(moves - targets) / REGRESSION_UNIT
    return ops.sum(ops.where(error < 1, error**2 / 2, error - 0.5), axis=-1)
