"""What real kubectl saves is read as the same cluster, in each of its forms."""

from kubectl_consolidate.cli.loading import load
from tests.support import objects as o
from tests.support.options import options_of

# kubectl leaves most of these unquoted, because Go reads them as text.
AWKWARD = ["0x_", "0b_", "<<", "=", "0x" + "ab" * 20, "1.0e+999", "1:30", "0o17", "._", "1e3", "2026-09-15", "~", "no"]


def pods_in(path):
    return [(pod.key, pod.do_not_disrupt, pod.node_name) for pod in load(options_of(files=(str(path),))).snapshot.pods]


def test_yaml_and_cluster_info_dumps_give_the_pods_that_json_does(bare, tmp_path):
    bare.load([o.unmanaged_node("a"), o.namespace("shop")])
    bare.load([o.pod(f"api-{n:02}", namespace="shop", do_not_disrupt=text) for n, text in enumerate(AWKWARD)])
    expected = [(f"shop/api-{n:02}", text, "") for n, text in enumerate(AWKWARD)]
    for form in ("json", "yaml"):
        (tmp_path / "pods").write_text(bare.kubectl("get", "pods", "-A", "-o", form).stdout)
        assert pods_in(tmp_path / "pods") == expected
        # The pods are on no node, so kubectl asks no kubelet for their logs.
        dumped = bare.kubectl("cluster-info", "dump", "-A", "-o", form, "--output-directory", str(tmp_path / form))
        assert dumped.returncode == 0, dumped.stderr
        assert pods_in(tmp_path / form) == expected
