"""The whole network: a branch for each modality, or one from each fold, fused late."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import keras
import numpy as np
from keras import ops

from ssn_tf.core.anchors import AnchorGrid
from ssn_tf.core.grid import Grid
from ssn_tf.model import Tensor
from ssn_tf.model.heads import Heads
from ssn_tf.model.stpp import STPP
from ssn_tf.model.temporal import CentredTCN, TemporalModel
from ssn_tf.runtime.layout import HeadLayout, OfflineHeads
from ssn_tf.video.sampling import MODALITY_CHANNELS

_ROUNDING = 1e-4  # Features that vary less, against their size, differ only by that.
_MARK_GAIN = 10.0  # One weight a channel would otherwise move too slowly to matter.


@keras.saving.register_keras_serializable("ssn_tf")
class Branch(keras.layers.Layer):
    """Takes the `feature_size` features that the encoder named `source` makes of a modality.

    It may have an `offline` twin: a branch on the same features, which sees the future too.
    """

    def __init__(
        self,
        modality: str,
        source: str,
        feature_size: int,
        temporal: TemporalModel | CentredTCN | None,
        stpp: STPP,
        heads: Heads,
        offline: "Branch | None" = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.modality, self.source, self.feature_size = modality, source, feature_size
        # Saved weights are found by these attributes' names. So even a twin's is `causal`.
        self.causal, self.stpp, self.heads, self.offline = temporal, stpp, heads, offline
        self.mean = self.add_weight((feature_size,), "zeros", trainable=False, name="mean")
        self.scale = self.add_weight((feature_size,), "ones", trainable=False, name="scale")
        if temporal:
            self.mirror_mark = self.add_weight((temporal.channels,), "zeros", name="mirror_mark")
            if not temporal.built:
                temporal.build((None, None, feature_size))
        if not heads.built:
            channels = temporal.channels if temporal else feature_size
            heads.build((None, None, len(stpp.pyramid), channels))
        self.built = True

    def adapt(self, mean: np.ndarray, deviation: np.ndarray) -> None:
        """Sets the standardisation, from each channel's statistics."""
        self.mean.assign(mean)
        # The floor keeps a channel that is nearly dead in training from exploding later.
        is_constant = deviation.mean() <= _ROUNDING * abs(mean).mean()
        self.scale.assign(1 / (deviation + (1 if is_constant else 0.1 * deviation.mean())))
        if self.offline:
            self.offline.adapt(mean, deviation)

    def standardise(self, features: Tensor, keep: Tensor = 1.0) -> Tensor:
        return (features - self.mean) * (self.scale * keep)

    def call(
        self,
        features: Tensor,
        spans: Tensor,
        keep: Tensor = 1.0,
        mirrored: Tensor = 0.0,
        borders: Tensor = None,
    ) -> dict[str, Tensor]:
        """The heads' outputs, for features [batch, time, D] and spans [batch, N, 2].

        In training, `keep` [batch, 1 or time, D] is dropout's mask. It comes with the example, so
        no replica draws its own. `mirrored` [batch, time, 1] marks the snippets of mirrored views,
        so that a temporal model learns from them and can still tell "to the left" from "to the
        right". `borders` are `STPP`'s.
        """
        hidden = self.hidden(features, keep, mirrored)
        outputs = self.heads(self.stpp(hidden, spans, borders))
        if self.heads.presence:
            # It only reads: teaching the TCN too made the candidates' scores worse.
            logits = self.heads.presence(ops.stop_gradient(hidden))
            outputs["presence"] = ops.cast(logits, "float32")
        return outputs

    def hidden(self, features: Tensor, keep: Tensor = 1.0, mirrored: Tensor = 0.0) -> Tensor:
        """What it would pool."""
        hidden = self.standardise(features, keep)
        if not self.causal:
            return hidden
        return self.causal(hidden, mirrored * _MARK_GAIN * self.mirror_mark)

    @property
    def state_shape(self) -> tuple[int, int]:
        return self.causal.state_shape if self.causal else (1, 0)

    def step(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The same, going on from a state. Returns the next state too."""
        hidden = self.standardise(features)
        return self.causal.step(hidden, state) if self.causal else (hidden, state)

    def get_config(self) -> dict[str, Any]:
        names = "source", "feature_size", "causal", "stpp", "heads", "offline"
        parts = {"stream": self.modality} | {name: getattr(self, name) for name in names}
        return {**super().get_config(), **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Branch":
        parts = keras.saving.deserialize_keras_object(config)
        return cls(parts.pop("stream"), temporal=parts.pop("causal"), **parts)


@keras.saving.register_keras_serializable("ssn_tf")
class SSN(keras.Model):
    """A structured segment network, and the actionness classifiers that TAG needs, if any.

    The modalities lie side by side in its pixels, and the encoders in its features. Branches share
    an encoder that was not tuned. A network for features made elsewhere has no encoders.
    """

    def __init__(
        self,
        encoders: Iterable[keras.Model],
        branches: Sequence[Branch],
        fusion: Sequence[float] = (),
        actionness: Sequence[Branch] = (),
        **kwargs: Any,
    ) -> None:
        """Encoders that no branch uses are left out. Without `fusion`, the weights are equal."""
        super().__init__(**kwargs)
        self.branches, self.actionness = list(branches), list(actionness)
        self.fusion = tuple(map(float, fusion)) or (1 / len(branches),) * len(branches)
        by_name = {encoder.name: encoder for encoder in encoders}
        self.encoders = [by_name[source] for source in self._sources() if by_name]
        self.built = True

    @property
    def modalities(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(branch.modality for branch in self._sources().values()))

    @property
    def feature_size(self) -> int:
        return sum(branch.feature_size for branch in self._sources().values())

    @property
    def state_shape(self) -> tuple[int, int]:
        """The branches' side by side, or one unused number: not every runtime takes none."""
        rows, widths = zip(*(branch.state_shape for branch in self.branches), strict=True)
        return rows[0], max(1, sum(widths))

    @property
    def modality_weights(self) -> dict[str, float]:
        weights = collections.defaultdict[str, float](float)
        for branch, weight in zip(self.branches, self.fusion, strict=True):
            weights[branch.modality] += weight
        return dict(weights)

    def twin(self) -> "SSN | None":
        """The network of offline mode, without the encoders, if that has one of its own."""
        twins = [branch.offline for branch in self.branches if branch.offline]
        return SSN([], twins, self.fusion) if twins else None

    def fused(self, weights: Mapping[str, float]) -> "SSN":
        """With these weights by modality. The branches of one modality share its weight."""
        counts = collections.Counter(branch.modality for branch in self.branches)
        fusion = [weights[branch.modality] / counts[branch.modality] for branch in self.branches]
        return SSN(self.encoders, self.branches, fusion, self.actionness)

    def pruned(self) -> "SSN":
        """The same network without the branches whose weight is 0."""
        kept = [pair for pair in zip(self.branches, self.fusion, strict=True) if pair[1]]
        branches, fusion = zip(*kept, strict=True)
        return SSN(self.encoders, branches, fusion, self.actionness)

    def by_modality(self, snippets: Tensor) -> dict[str, Tensor]:
        """Cuts pixels [..., channels] into each modality's."""
        return _split(snippets, {name: MODALITY_CHANNELS[name] for name in self.modalities})

    def by_source(self, features: Tensor) -> dict[str, Tensor]:
        """Cuts features [..., D] into each encoder's."""
        sizes = {name: branch.feature_size for name, branch in self._sources().items()}
        return _split(features, sizes)

    def encode(self, snippets: Tensor) -> Tensor:
        """uint8 [N, H, W, channels] to features [N, D]. Features pass through as they are."""
        if not self.encoders:
            return ops.convert_to_tensor(snippets)
        # The cast comes first: TensorRT can do nothing else with uint8.
        images, sources = self.by_modality(ops.cast(snippets, "float32")), self._sources()
        features = [encoder(images[sources[encoder.name].modality]) for encoder in self.encoders]
        return ops.concatenate(features, axis=-1)

    def encoder_function(self) -> Any:
        """`encode` as a TensorFlow graph."""
        import tensorflow as tf  # The rest of the network runs on any of Keras's back ends.

        channels = sum(MODALITY_CHANNELS[modality] for modality in self.modalities)
        shape = *self.encoders[0].input_shape[:3], channels

        @tf.function(input_signature=[tf.TensorSpec(shape, tf.uint8, "snippets")], autograph=False)
        def encoder(snippets: Tensor) -> dict[str, Tensor]:
            return {"features": self.encode(snippets)}

        return encoder

    def call(self, features: Tensor, spans: Tensor) -> dict[str, Tensor]:
        """Pools and then projects, as in training. Shapes are as for `Branch`."""
        shares = self.by_source(features)
        outputs = [branch(shares[branch.source], spans) for branch in self.branches]
        return {name: self._fuse([output[name] for output in outputs]) for name in outputs[0]}

    def hidden(self, features: Tensor) -> Tensor:
        """What each branch would pool, side by side."""
        shares = self.by_source(features)
        return ops.concatenate([each.hidden(shares[each.source]) for each in self.branches], -1)

    def step(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The same, going on from a state. Returns the next state too."""
        shares = self.by_source(features)
        states = _split(state, {branch: branch.state_shape[1] for branch in self.branches})
        steps = [branch.step(shares[branch.source], states[branch]) for branch in self.branches]
        hidden, next_states = zip(*steps, strict=True)
        has_state = any(branch.state_shape[1] for branch in self.branches)
        return ops.concatenate(hidden, -1), ops.concatenate(next_states, -1) if has_state else state

    def response_kernel(self) -> np.ndarray:
        """Turns the output of `hidden` into responses, which the runtime pools (Eq. 4)."""
        pairs = zip(self.branches, self.fusion, strict=True)
        return np.vstack([weight * branch.heads.folded()[0] for branch, weight in pairs])

    def actionness_logits(self, features: Tensor) -> Tensor:
        """Each snippet's, [..., 1 + kinds], as the mean over the modalities."""
        shares = self.by_source(features)
        logits = [
            branch.heads.activity(branch.standardise(shares[branch.source]))
            for branch in self.actionness
        ]
        return sum(logits) / len(logits)

    def layout(
        self, classes: tuple[str, ...], grid: Grid, anchors: AnchorGrid, **rest: Any
    ) -> HeadLayout:
        """`rest` are the later fields of `HeadLayout`, which no weights decide."""
        pyramid, parts = self.branches[0].stpp.pyramid, self.branches[0].heads.activity_parts
        if twin := self.twin():
            reach = cast(CentredTCN, twin.branches[0].causal).reach
            rest["offline"] = OfflineHeads(twin._bias().tolist(), reach)
        return HeadLayout(classes, grid, anchors, pyramid, parts, self._bias(), **rest)

    def layout_like(self, other: HeadLayout) -> HeadLayout:
        """That of another network from the same training, such as a fold's."""
        rest = {name: getattr(other, name) for name in ("candidates", "relations", "bouts")}
        return self.layout(other.classes, other.grid, other.anchors, **rest)

    def _bias(self) -> np.ndarray:
        return self._fuse([branch.heads.folded()[1] for branch in self.branches])

    def _sources(self) -> dict[str, Branch]:
        """A branch that uses each encoder, in the order of the features."""
        return {branch.source: branch for branch in (*self.branches, *self.actionness)}

    def _fuse(self, values: Sequence[Tensor]) -> Tensor:
        return sum(weight * value for weight, value in zip(self.fusion, values, strict=True))

    def get_config(self) -> dict[str, Any]:
        parts = {name: list(getattr(self, name)) for name in ("encoders", "branches", "actionness")}
        settings = {"name": self.name, "fusion": self.fusion}
        return {**settings, **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SSN":
        return cls(**keras.saving.deserialize_keras_object(config))


def _split(values: Tensor, sizes: Mapping[Any, int]) -> dict[Any, Tensor]:
    ends = np.cumsum(list(sizes.values())).tolist()
    return {key: values[..., end - sizes[key] : end] for key, end in zip(sizes, ends, strict=True)}
