import keras
import numpy as np
import pytest
from helpers import random_model

from ssn_tf import InputError
from ssn_tf.core.geometry import Geometry
from ssn_tf.model.causal import CausalBlock
from ssn_tf.model.encoders import find_weights, load_encoder
from ssn_tf.model.heads import Heads
from ssn_tf.model.stpp import STPP
from ssn_tf.runtime.pooling import ReorderedPooling


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
@pytest.mark.parametrize(
    ("layer_class", "options", "shapes"),
    [
        (CausalBlock, {"channels": 5, "dilations": (1, 3)}, [(9, 4)]),
        (STPP, {"look_ahead": 3}, [(9, 4), (6, 2)]),
        (Heads, {"classes": 2}, [(6, 5, 4)]),
    ],
)
def test_a_layer_survives_saving(tmp_path, layer_class, options, shapes, policy):
    inputs, rng = [keras.Input(shape) for shape in shapes], np.random.default_rng(0)
    model = keras.Model(inputs, layer_class(**options, dtype=policy, name="own")(*inputs))
    for weight in model.weights:
        weight.assign(rng.normal(size=weight.shape))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.get_layer("own").get_config() == model.get_layer("own").get_config()
    values = [np.sort(rng.uniform(0, 9, (2, *shape))).astype("float32") for shape in shapes]
    keras.tree.map_structure(np.testing.assert_array_equal, loaded(values), model(values))


def test_stpp_averages_the_stages():
    features = np.arange(1.0, 9.0).reshape(1, 8, 1)
    pooled = STPP(look_ahead=1)(features, np.array([[[2.0, 6.0], [0.0, 8.0], [0.5, 2.5]]]))
    expected = [[1.5, 4.5, 3.5, 5.5, 7], [0, 4.5, 2.5, 6.5, 0], [0.5, 2, 1.5, 2.5, 3.5]]
    np.testing.assert_allclose(pooled[0, ..., 0], expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_pooling_then_projecting_equals_projecting_then_pooling(seed):
    rng = np.random.default_rng(seed)
    classes, look_ahead, length = (int(n) for n in rng.integers(1, [4, 8, 40]))
    model = random_model(classes, look_ahead, seed=seed)
    features = rng.normal(size=(1, length, 12)).astype("float32")
    spans = np.vstack([np.sort(rng.uniform(-2, length, (30, 2))), [0, length]])
    expected = model(features, spans[None].astype("float32"))

    pooling = ReorderedPooling(Geometry(1, 40, look_ahead, 0), model.response_bias())
    state = np.zeros((1, *model.state_shape), "float32")
    for chunk in np.array_split(features, min(3, length), axis=1):
        hidden, state = model.step(chunk, state)
        pooling.push(np.asarray(hidden[0]) @ model.response_kernel())
    actual = pooling.activity_logits(spans), *pooling.structure(spans)
    for name, values in zip(["activity", "completeness", "regression"], actual, strict=True):
        np.testing.assert_allclose(values, expected[name][0], atol=2e-4)


def test_streams_in_one_batch_do_not_affect_each_other():
    model, features = random_model(), np.random.default_rng(0).normal(size=(3, 9, 12)).astype("f")
    state = np.zeros((3, *model.state_shape), "f")
    alone, _ = model.step(features[1:2], state[:1])
    np.testing.assert_allclose(model.step(features, state)[0][1:2], alone, atol=1e-5)


# The sums of six equal shares of the features, from the same layer of timm's own models.
@pytest.mark.parametrize(
    ("encoder", "sums"),
    [
        ("mobilenetv3_small", [-0.9046, -1.0519, -3.161, 72.3166, 77.7544, 79.6645]),
        ("mobilenetv3_large", [-0.9603, -9.4022, -9.9688, 128.9235, 132.3543, 135.9574]),
    ],
)
def test_an_encoder_computes_what_timm_does(encoder, sums):
    y, x, channel = np.indices((64, 64, 3))
    image = ((x * (3 + channel) + y * y // 7) % 256).astype("float32")
    features = load_encoder(encoder, find_weights(encoder), 64, "encoder")(image[None])
    np.testing.assert_allclose(np.reshape(features, (6, -1)).sum(axis=1), sums, atol=2e-3)


def test_weights_may_be_a_local_file_and_must_fit(tmp_path):
    file = tmp_path / "own.safetensors"
    with pytest.raises(InputError, match="is not a file"):
        find_weights("mobilenetv3_small", str(file))
    file.write_bytes(b"something else")
    assert find_weights("mobilenetv3_small", str(file)) == file
    for weights in (file, find_weights("mobilenetv3_large")):
        with pytest.raises(InputError, match="does not hold timm's weights for mobilenetv3_small"):
            load_encoder("mobilenetv3_small", weights, 64, "encoder")
