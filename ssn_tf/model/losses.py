"""The multi-task loss, Eq. 2 and 3. Each part is by example, so a batch can be split at will."""

from collections.abc import Callable, Mapping

from keras import ops

from ssn_tf.core.anchors import POSITIVE_IOU
from ssn_tf.model import Tensor
from ssn_tf.model.heads import REGRESSION_UNIT, Heads

_BACKGROUND_IOU = 0.05
_COMPLETE_IOU = 0.9
_HARDEST_ONE_IN = 6
_LEAST_ODDS = 1e-30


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
    outputs: Mapping[str, Tensor],
    ious: Tensor,
    regression_targets: Tensor,
    present: Tensor,
    competing: Tensor,
    incomplete_iou: float,
) -> dict[str, Tensor]:
    """The dense step's losses [batch], in which completeness is valued by IoU.

    Args:
        outputs: From `Branch`.
        ious: [batch, N, K], each candidate's best overlap with an action of each class.
        regression_targets: [batch, N, K, 2], towards those actions.
        present: [batch, time, K], 1 where a snippet lies in an action of that class.
        competing: [K, K], from `Relations`.
        incomplete_iou: The overlap up to which a candidate should score 0.
    """
    positive, touching = (ops.cast(ious >= at, "float32") for at in (POSITIVE_IOU, _BACKGROUND_IOU))
    clear_cut = ops.logical_or(positive @ competing > 0, touching @ competing == 0)
    log_activity, activity = _softmaxes(outputs["activity"], positive, competing)

    # The loss is on the product that ranks detections, P(class) P(complete | class).
    log_score = log_activity + ops.log_sigmoid(outputs["completeness"])
    quality = ops.clip((ious - incomplete_iou) / (_COMPLETE_IOU - incomplete_iou), 0, 1)
    completeness = -quality * log_score - (1 - quality) * ops.log(1 + 1e-6 - ops.exp(log_score))

    losses = {
        "activity": ops.where(clear_cut, activity, 0.0),
        "completeness": completeness,
        "regression": positive * _smooth_l1(outputs["regression"], regression_targets),
    }
    if "presence" in outputs:
        _, losses["presence"] = _softmaxes(outputs["presence"], present, competing)
    return {name: ops.mean(ops.sum(loss, axis=-1), axis=-1) for name, loss in losses.items()}


def _softmaxes(logits: Tensor, positive: Tensor, competing: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's log-likelihood [..., K] among its competitors, and its share of their loss.

    If all classes compete, the shares add up to the cross-entropy of one softmax.
    """
    highest = ops.stop_gradient(ops.max(logits, axis=-1, keepdims=True))
    background, odds = ops.split(ops.exp(logits - highest) + _LEAST_ODDS, [1], axis=-1)
    log_totals = ops.log(background + odds @ competing)
    right = ops.where(positive @ competing > 0, (odds * positive) @ competing, background)
    return ops.log(odds) - log_totals, (log_totals - ops.log(right)) / ops.sum(competing, axis=0)


def _smooth_l1(moves: Tensor, targets: Tensor) -> Tensor:
    error = ops.abs(moves - targets) / REGRESSION_UNIT
    return ops.sum(ops.where(error < 1, error**2 / 2, error - 0.5), axis=-1)
