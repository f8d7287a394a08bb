"""CEL in an EC2NodeClass's kubelet settings."""

import pytest

from kubectl_consolidate.catalog.aws.expressions import ExpressionError, evaluate
from kubectl_consolidate.cluster.meta import MIB
from tests.support import objects as o
from tests.support.catalogs import resolve, warnings_of
from tests.support.verdicts import PRICES, busy, outcome, p, size, spare

VARIABLES = {"vcpus": 4, "memory_mib": 16384, "instance_type": "m6i.xlarge"}
CONTROLLER = o.karpenter("1.15.0", env={"AWS_FEATURE_GATES": "NodeClassCEL=true"})


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("1 + 2 * 3 - 4", 3),
        ("10 - 3 - 2", 5),
        ("10 + -7 / 2 + -7 % 2", 6),
        ("max(100, memory_mib / 64)", 256),
        ("double(memory_mib) * 0.025", 409),
        ("min(vcpus, 7.5) / 8.0 * 1e1", 5),
        ("vcpus < 4 ? 1 : vcpus <= 8 && !(vcpus == 5) ? 2 : 3", 2),
        ("instance_type.startsWith('m6') || 1 / 0 == 1 ? 7 : 8  // short-circuits", 7),
        ('instance_type in ["a", "m6i.xlarge"] && instance_type.matches("^m[0-9]")\n  ? int(2.9) : 0', 2),
    ],
)
def test_evaluation(expression, result):
    assert evaluate(expression, VARIABLES) == result


@pytest.mark.parametrize(
    "expression",
    [
        "",
        "1 +",
        "(1",
        "1 2",
        "cores",
        "sqrt(4)",
        "1 / 0",
        "vcpus * 0.5",
        "0 - 1",
        "true",
        "'a' * 9",
        "(" * 190 + "1",
        "1+" * 300 + "1",
    ],
)
def test_what_cannot_be_evaluated_is_an_error(expression):
    with pytest.raises(ExpressionError):
        evaluate(expression, VARIABLES)


def test_results_get_their_units_and_are_rounded_up():
    kubelet = {
        "maxPods": "min(110, (default_enis - 1) * (ips_per_eni - 1) + 2)",
        "kubeReserved": {
            "cpu": "70 + vcpus",
            "memory": "11 * max_pods + 255",
            "ephemeral-storage": "vcpus",
            "pid": "vcpus",
        },
        "systemReserved": {"cpu": "100m", "memory": "max(100, memory_mib / 64)"},
    }
    sized = resolve(CONTROLLER, o.nodepool(), o.ec2nodeclass(kubelet=kubelet)).types["m6i.xlarge"]
    assert (sized.allocatable["pods"], sized.allocatable["cpu"]) == (44, 4000 - 80 - 100)
    assert sized.capacity["memory"] - sized.allocatable["memory"] == (752 + 256 + 100) * MIB
    assert sized.allocatable["ephemeral-storage"] == (20 - 4 - 2) * 2**30


def test_an_expression_decides_the_replacement():
    node_class = o.ec2nodeclass(kubelet={"kubeReserved": {"cpu": "vcpus * 200"}})
    assert size(CONTROLLER, node_class, p(cpu="1700m")) == "m6i.xlarge"


def test_an_expression_that_we_cannot_evaluate_leaves_only_replacements_unknown():
    objects = [CONTROLLER, o.ec2nodeclass(kubelet={"maxPods": "math.ceil(1.5)"}), busy("a", cpu="1")]
    assert (outcome(objects), outcome(objects, spare())) == ("NotSimulated", "FitsElsewhere")
    assert "EC2NodeClass/default could not be evaluated" in warnings_of(o.nodepool(), objects, metrics=PRICES)[0]


def test_a_class_rejected_for_its_expressions_is_explained():
    objects = [o.karpenter("1.15.0"), o.nodepool(ready=False), o.ec2nodeclass(kubelet={"maxPods": "vcpus * 10"})]
    assert "NodeClassCEL" in warnings_of(objects, metrics=PRICES)[0]


@pytest.mark.parametrize("pattern", ["(.*)*(.*)*x$", ".*" * 30 + "!", "m[[:digit:]]"])
def test_a_pattern_that_python_would_hang_on_or_misread_is_not_evaluated(pattern):
    with pytest.raises(ExpressionError, match="too complex"):
        evaluate(f'instance_type.matches("{pattern}") ? 1 : 2', {"instance_type": "m7i-flex.48xlarge"})
