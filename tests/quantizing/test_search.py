"""Times come from a model here, so that the choices do not depend on the machine."""

import numpy as np
import pytest

import lamina
from lamina.passes.quantization.marks import PRECISIONS
from lamina.quantizing import metrics, search
from lamina.quantizing.batches import Sample
from lamina.quantizing.choices import Choice
from lamina.quantizing.ladder import Option, ladder

LAYERS = """
  Conv2D(16, 3, padding="same", activation="relu", name="first")
  Conv2D(16, 3, padding="same", activation="relu", name="second")
  GlobalAveragePooling2D(name="mean")
  Dense(5, name="scores")
"""
SLOWNESS = {"int8": 1, "int16": 2, "fp32": 4}


@pytest.fixture(autouse=True)
def _modelled_times(monkeypatch):
    def seconds(choice):
        precision, _, skipped = choice.partition(", ")
        return SLOWNESS.get(precision, 0) * (0.5 if skipped else 1)

    def timed(self):
        for _, candidate in self._entries.values():
            candidate.seconds = sum(seconds(choice) for name, choice in candidate.choices if name != "scores")

    monkeypatch.setattr(search.Search, "_time", timed)


def test_a_wide_budget_skips_work(network, images):
    found = lamina.approximate(net := network(LAYERS), images, 0.2)
    chosen, uniform = found.search.chosen, [c for c in found.search.candidates if c.name in PRECISIONS]
    assert chosen.seconds < min(each.seconds for each in uniform) and len(found.search.candidates) <= len(uniform) + 6
    held_out = images[2::3]
    error = np.linalg.norm(found(held_out) - net(held_out)) / np.linalg.norm(net(held_out))
    assert 0.01 < error <= 0.2 and error == pytest.approx(chosen.verified, 1e-4)


def test_a_budget_between_two_precisions_mixes_them(network, images):
    net = network(LAYERS)
    losses = {c.name: c.loss for c in lamina.approximate(net, images, 1, trials=0).search.candidates}
    outcome = lamina.approximate(net, images, 0.8 * min(losses["int8"], losses["int16"])).search
    assert {choice for _, choice in outcome.chosen.choices} > {"fp32", "exact"}


def test_a_budget_that_only_floats_meet_is_said_so(network, images):
    with pytest.warns(UserWarning, match="nothing faster than fp32 meets the budget of 0"):
        found = lamina.approximate(net := network(LAYERS), images, 0, metric="l1", trials=1)
    np.testing.assert_allclose(found(images), net(images), atol=1e-6)


def test_what_fails_on_held_out_inputs_is_not_chosen(network, images):
    images[2::3] *= 50
    with pytest.warns(UserWarning, match="nothing faster than fp32"):
        candidates = lamina.approximate(network(LAYERS), images, 0.05, trials=0).search.candidates
    assert [c.loss < 0.05 < c.verified for c in candidates] == [True, True, False]


def test_a_function_gets_the_outputs_and_their_labels(network, images):
    net, seen = network(LAYERS), []

    def metric(exact, found, labels):
        seen.append(np.allclose(exact, net(images[labels]), atol=1e-6))
        return float(np.abs(exact - found).max())

    outcome = lamina.approximate(net, images, 0.1, metric=metric, labels=np.arange(48), trials=0).search
    assert outcome.chosen.name == "int8" and seen and all(seen)


def test_each_metric_has_its_value():
    exact, found = np.float32([[3, 0], [0, 4]]), np.float32([[3, 4], [0, 4]])
    for metric, labels, expected in (
        ("l1", None, 4 / 7),
        ("l2", None, 4 / 5),
        ("accuracy", None, 50),
        ("accuracy", np.array([0, 0]), 50),
        ("accuracy", np.array([1, 1]), -50),
        (lambda *_: float("nan"), None, np.inf),
    ):
        comparison = metrics.Comparison(Sample((exact,), labels), [exact], [found])
        assert metrics.loss(metric, [comparison]) == pytest.approx(expected)


def test_the_ladder_takes_the_cheapest_step_first():
    a, b, c = (Choice(precision) for precision in ("fp32", "int16", "int8"))
    robust = [Option(a, 4, 0), Option(b, 3, 2), Option(c, 1, 3)]  # whose middle is not worth a rung
    fragile = [Option(a, 4, 0), Option(b, 2, 1), Option(c, 1, 50)]
    assert [rung.plan for rung in ladder([robust, fragile])] == [(a, a), (a, b), (c, b), (c, c)]


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (2, {}, "at least 3 sample inputs"),
        (9, {"budget": float("nan")}, "must be a finite number"),
        (9, {"budget": -1}, "the budget of -1 cannot be met"),
        (9, {"metric": "top5"}, "the metric must be a function, or `l1`"),
        (9, {"metric": lambda *_: None}, "must return a number"),
        (9, {"metric": "accuracy", "labels": [1] * 8}, "more sample inputs than labels"),
        (9, {"metric": "accuracy", "labels": [1] * 10}, "10 labels for 9 sample inputs"),
        (9, {"metric": "accuracy", "labels": [5] * 9}, "from 0 to 4, found 5"),
        (9, {"metric": "accuracy", "labels": [0.5] * 9}, "an array of integers"),
        (9, {"trials": -1}, "`trials` must be an integer"),
        (9, {"activations": "int8"}, "a search has no option `activations`"),
    ],
)
def test_bad_requests_are_refused(count, options, message, network, images):
    with pytest.raises(lamina.Error, match=message):
        lamina.approximate(network(LAYERS), images[:count], **{"budget": 0.1, **options})
