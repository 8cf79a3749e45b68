import json

import keras
import numpy as np
import pytest
from networks import random_model

from ssn_tf import InputError
from ssn_tf.core.anchors import AnchorGrid
from ssn_tf.core.grid import Grid
from ssn_tf.core.pyramid import Pyramid
from ssn_tf.core.relations import Relations
from ssn_tf.model.backbones import find_weights
from ssn_tf.model.heads import Heads
from ssn_tf.model.losses import dense_losses
from ssn_tf.model.pretrained import Convolution, load_encoder
from ssn_tf.model.stpp import STPP
from ssn_tf.model.temporal import CausalTCN, CentredTCN
from ssn_tf.runtime.pooling import ReorderedPooling
from ssn_tf.runtime.responses import Chunk, joined, respond_offline

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
@pytest.mark.parametrize(
    ("layer_class", "options", "shapes"),
    [
        (CausalTCN, {"channels": 5, "dilations": (1, 3)}, [(9, 4)]),
        (CentredTCN, {"channels": 5, "dilations": (1, 3)}, [(9, 4)]),
        (STPP, {"pyramid": Pyramid((1, 3), False, 2), "look_ahead": 3}, [(9, 4), (6, 2)]),
        (STPP, {"pyramid": Pyramid(), "look_ahead": 3, "pooling": "max"}, [(9, 4), (6, 2)]),
        (Heads, {"classes": 2, "activity_parts": 2, "regresses": False}, [(6, 5, 4)]),
        (Convolution, {"kernel_shape": (3, 3, 4, 1), "stride": 2, "depthwise": True}, [(6, 6, 4)]),
    ],
)
def test_a_layer_survives_saving(tmp_path, layer_class, options, shapes, policy):
    inputs, rng = [keras.Input(shape) for shape in shapes], np.random.default_rng(0)
    model = keras.Model(inputs, layer_class(**options, dtype=policy, name="tested")(*inputs))
    for weight in model.weights:
        weight.assign(rng.normal(size=weight.shape))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    before, after = (json.dumps(each.get_layer("tested").get_config()) for each in (model, loaded))
    assert before == after
    values = [np.sort(rng.uniform(0, 9, (2, *shape))).astype("float32") for shape in shapes]
    keras.tree.map_structure(np.testing.assert_array_equal, loaded(values), model(values))


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ("average", [[4.5, 3.5, 5.5, 1.5, 7], [4.5, 2.5, 6.5, 0, 0], [2, 1.5, 2.5, 0.5, 3.5]]),
        ("max", [[6, 4, 6, 2, 7], [8, 4, 8, 0, 0], [3, 2, 3, 1, 4]]),
    ],
)
def test_stpp_pools_the_stages(pooling, expected):
    features, spans = np.arange(1.0, 9.0).reshape(1, 8, 1), [[[2, 6], [0, 8], [0.5, 2.5]]]
    pooled = STPP(Pyramid(), 1, pooling)(features, np.array(spans))
    np.testing.assert_allclose(pooled[0, ..., 0], expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_pooling_then_projecting_equals_projecting_then_pooling(seed):
    rng = np.random.default_rng(seed)
    classes, look_ahead, length, classifiers = (int(n) for n in rng.integers(1, [4, 8, 40, 3]))
    pyramid = Pyramid([(1,), (1, 2), (1, 2, 4)][seed % 3], seed % 4 > 0, int(rng.integers(3)))
    model = random_model(classes, look_ahead, pyramid, seed % 2, classifiers, seed)
    features = rng.normal(size=(1, length, 12)).astype("float32")
    spans = np.vstack([np.sort(rng.uniform(-2, length, (30, 2))), [0, length]])
    expected = model(features, spans[None].astype("float32"))

    layout = model.layout(tuple("abc"[:classes]), Grid(1), AnchorGrid(1, 40, look_ahead, 0))
    pooling, state = ReorderedPooling(layout, 99), np.zeros((1, *model.state_shape), "float32")
    for chunk in np.array_split(features, min(3, length), axis=1):
        hidden, state = model.step(chunk, state)
        pooling.extend(np.asarray(hidden[0]) @ model.response_kernel())
    actual = pooling.activity_logits(spans), *pooling.structure(spans)
    for name, values in zip(["activity", "completeness", "regression"], actual, strict=True):
        np.testing.assert_allclose(values, expected[name][0], atol=2e-4)


@pytest.mark.parametrize(("length", "chunks"), [(1, 1), (20, 20), (23, 2), (61, 1), (61, 9)])
def test_offline_blocks_equal_one_run_over_the_whole(length, chunks, monkeypatch):
    monkeypatch.setattr("ssn_tf.runtime.responses.BLOCK", 19)
    model = random_model(offline=True)
    twin, layout = model.twin(), model.layout(("a", "b", "c"), Grid(1), AnchorGrid(1, 40, 4, 0))
    features = np.random.default_rng(0).normal(size=(length, 1, 12)).astype("float32")
    spans, sizes = np.array([[0, length], [length / 3, length / 2]]), []
    expected = twin(features.swapaxes(0, 1), spans[None].astype("float32"))

    def run(rows):
        sizes.append(rows.shape[1])
        return np.asarray(twin.hidden(rows)) @ twin.response_kernel()

    pieces = (np.array_split(each, chunks) for each in (features, np.arange(length) + 1))
    rows, known_s, *_ = joined(respond_offline(map(Chunk, *pieces), run, layout.offline.reach))
    (pooling := ReorderedPooling(layout.in_mode("offline"), 0)).extend(rows[:, 0])
    actual = pooling.activity_logits(spans), *pooling.structure(spans), layout.split(rows[:, 0])[2]
    for values, name in zip(actual, expected, strict=True):
        np.testing.assert_allclose(values, expected[name][0], atol=2e-4)
    assert known_s.tolist() == [min(length, snippet + 5) for snippet in range(length)]
    assert max(sizes) <= 19 + 2 * 4


def test_the_activity_loss_is_one_softmax_unless_classes_coincide():
    logits, zeros = np.array([[[0.5, 2, -1, 1]]], "f"), np.zeros((1, 1, 3, 2), "f")
    outputs = {"activity": logits, "completeness": zeros[..., 0], "regression": zeros}

    def loss(ious, relations):
        truth = np.array([[ious]], "f"), zeros, None, relations.competing("abc")
        return float(dense_losses(outputs, *truth, 0.3)["activity"][0])

    none, a, b, c = np.exp(logits.ravel())
    assert loss([0.8, 0, 0.1], Relations()) == pytest.approx(-np.log(a / (none + a + b + c)))
    assert loss([0.2, 0, 0], Relations()) == 0  # Neither that action nor background.
    apart = Relations([("a", "b"), ("a", "c"), ("b", "c")])
    expected = -np.log([a / (none + a), b / (none + b), none / (none + c)]).sum()
    assert loss([0.8, 0.6, 0], apart) == pytest.approx(expected)


def test_streams_in_one_batch_do_not_affect_each_other():
    model, features = random_model(), np.random.default_rng(0).normal(size=(3, 9, 12)).astype("f")
    state = np.zeros((3, *model.state_shape), "f")
    alone, _ = model.step(features[1:2], state[:1])
    np.testing.assert_allclose(model.step(features, state)[0][1:2], alone, atol=1e-5)


# The sums of eight equal shares of the features, from the same layer of timm's own models.
@pytest.mark.parametrize(
    ("encoder", "sums"),
    [
        (
            "mobilenetv3_small",
            [-5.1297, 2.1553, -5.6149, -7.7481, 82.7396, 85.9306, 87.255, 94.7771],
        ),
        (
            "mobilenetv3_large",
            [-9.2032, -6.092, -20.1259, -13.2722, 136.6361, 133.8226, 121.7812, 132.2383],
        ),
        ("resnet50", [26.5721, 21.4662, 16.5527, 15.9141, 17.4451, 15.9654, 15.3047, 23.6061]),
        (
            "inception_v3",
            [249.2325, 212.1533, 242.6997, 263.6827, 225.5557, 205.2733, 203.0416, 161.6163],
        ),
    ],
)
def test_an_encoder_computes_what_timm_does(encoder, sums):
    y, x, channel = np.indices((107, 107, 3))
    image = ((x * (3 + channel) + y * y // 7) % 256).astype("float32")
    features = load_encoder(encoder, find_weights(encoder), image.shape, "encoder")(image[None])
    np.testing.assert_allclose(np.reshape(features, (8, -1)).sum(axis=1), sums, atol=3e-3)


def test_an_encoder_for_flow_starts_from_the_colours_mean_kernel():
    weights, flow = find_weights("mobilenetv3_small"), np.full((1, 32, 32, 10), 128, "float32")
    rgb, adapted = (
        load_encoder("mobilenetv3_small", weights, (32, 32, n), "e").get_layer("conv_stem")
        for n in (3, 10)
    )
    expected = np.mean(rgb.kernel, axis=2, keepdims=True).repeat(10, axis=2)
    np.testing.assert_allclose(adapted.kernel, expected, atol=1e-5)
    assert [weight.name for weight in adapted.trainable_weights] == ["kernel"]  # Not the norm.
    encoder = load_encoder("mobilenetv3_small", weights, (32, 32, 10), "e")
    still = keras.Model(encoder.input, encoder.get_layer("conv_stem").input)(flow)
    assert not np.any(still)


def test_weights_may_be_a_local_file_and_must_fit(tmp_path):
    file = tmp_path / "own.safetensors"
    with pytest.raises(InputError, match="is not a file"):
        find_weights("mobilenetv3_small", str(file))
    file.write_bytes(b"something else")
    assert find_weights("mobilenetv3_small", str(file)) == file
    for weights in (file, find_weights("mobilenetv3_large")):
        with pytest.raises(InputError, match="does not hold timm's weights for mobilenetv3_small"):
            load_encoder("mobilenetv3_small", weights, (64, 64, 3), "encoder")
