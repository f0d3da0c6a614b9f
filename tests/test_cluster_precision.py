"""INT8 is used only on the kind of CPU on which it was checked."""

from afss.engine.detectors import model as models
from tests.parts import DemoDetector


def test_a_node_with_other_integer_arithmetic_runs_fp32(monkeypatch):
    int8, fp32 = DemoDetector(), DemoDetector()
    model = models.Model.of(int8).or_else(models.Model.of(fp32))
    assert model.load() is int8
    monkeypatch.setattr(models, "integer_arithmetic", lambda: "an older CPU")
    assert model.load() is fp32
