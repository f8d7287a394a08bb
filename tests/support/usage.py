"""Builders of the objects that advice on requests rests on."""

from tests.support import objects as o


def pod_metrics(pod, *, namespace="default", container="app", cpu="12345678n", memory="204800Ki"):
    containers = [{"name": container, "usage": {"cpu": cpu, "memory": memory}}]
    return o.resource("metrics.k8s.io/v1beta1", "PodMetrics", pod, namespace, window="15s", containers=containers)


def vpa(name, *, namespace="default", container="app", mode="Off", policy=None, patch=None, **target):
    """For the Deployment of the same name. `target` takes cpu and memory."""
    spec = {
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "updatePolicy": {"updateMode": mode},
        "resourcePolicy": {"containerPolicies": [{"containerName": container, **policy}]} if policy else None,
    }
    recommendations = [{"containerName": container, "target": target, "uncappedTarget": target}]
    body = {"spec": spec, "status": {"recommendation": {"containerRecommendations": recommendations}}}
    return o.resource("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", name, namespace, patch=patch, **body)


def limit_range(name="bounds", *, namespace="default", **entry):
    return o.resource("v1", "LimitRange", name, namespace, spec={"limits": [{"type": "Container", **entry}]})
