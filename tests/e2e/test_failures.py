"""Each way of not getting an answer gives one clear line and exit status 1."""

import pytest

from tests.support.apiserver import KARPENTER_CRDS, crd, free_port, wait_until


def failure(server, *args, **settings):
    result = server.kubectl("consolidate", "why", "--all", *args, **settings)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.stderr
    return result.stderr.strip()


def test_no_kubeconfig(bare):
    assert failure(bare, env={"KUBECONFIG": ""}) == (
        f"error: no kubeconfig with a cluster at {bare.folder}/.kube/config: pass --kubeconfig, or read a dump with -f"
    )


def test_an_unreachable_server(bare):
    url = f"https://127.0.0.1:{free_port()}"
    assert failure(bare, "--server", url) == f"error: cannot reach the API server at {url}: Connection refused"


def test_expired_credentials(bare):
    assert failure(bare, "--token", "stale") == (
        f"error: the API server at {bare.url} refused your credentials: they may have expired; sign in again"
    )


def test_impersonation_that_is_not_allowed(bare):
    assert 'User "nobody" cannot impersonate' in failure(bare, "--as", "admin", user="nobody")


def test_no_karpenter_crds(bare):
    assert failure(bare) == 'error: Karpenter is not installed in context "test": it has no NodePool or NodeClaim CRDs'


@pytest.fixture
def install(bare):
    installed = []

    def install_crds(crds):
        installed.extend(crds)
        bare.install_crds(crds)

    yield install_crds
    for definition in installed:
        bare.delete(crd(*definition))
    wait_until(lambda: "karpenter" not in str(bare.request("GET", "/apis")), "the CRDs to go")


def test_a_v1beta1_only_cluster(bare, install):
    install([("karpenter.sh", "v1beta1", "NodePool", "nodepools")])
    assert (
        failure(bare) == 'error: context "test" serves only karpenter.sh/v1beta1, but Karpenter 1.0 or later is needed'
    )


def test_missing_essential_permissions_are_all_named(bare, install):
    install(KARPENTER_CRDS)
    assert failure(bare, user="nobody") == (
        'error: in context "test" you lack permission to '
        "list nodes, list nodeclaims.karpenter.sh, list nodepools.karpenter.sh, list pods"
    )
