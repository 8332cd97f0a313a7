import pandas as pd
import pytest

from onnx_eta.training.per_operator.table import OperatorTable
from onnx_eta.training.per_operator.whole_models import contention_by_cpu


def test_a_cpu_gets_the_contention_of_its_hosts_and_more_of_it_the_more_they_are():
    hosts = [("quiet", 0.5), ("seen once", 2), *[("seen often", 2)] * 6]
    networks = pd.DataFrame(
        {"cpu": cpu, "source": source, "family": "images", "min_ms": ms, "average_ms": ms * 1.1**power}
        for source, (cpu, power) in enumerate(hosts)
        for ms in (1, 2, 3)
    )
    estimates = networks.assign(average_ms=1.1 * networks["min_ms"])
    found = contention_by_cpu(OperatorTable(pd.DataFrame({"network": []}), networks), estimates)
    assert 0.5 < found["quiet"] < 1 < found["seen once"] < found["seen often"] == pytest.approx(2, rel=0.06)
