"""Write the names of the fields that a manifest may have: python tools/build_known_fields.py OPENAPI CRD...

OPENAPI is the output of `kubectl get --raw /openapi/v2`. The CRDs are those of Karpenter's newest chart.
"""

import json
import sys
from pathlib import Path
from typing import Any

import yaml

TARGET = Path(__file__).parents[1] / "kubectl_consolidate" / "sources" / "manifests" / "data" / "known-fields.json"
BUILT_IN = (
    "apps.v1.DaemonSet",
    "apps.v1.Deployment",
    "apps.v1.StatefulSet",
    "autoscaling.v2.HorizontalPodAutoscaler",
    "batch.v1.CronJob",
    "batch.v1.Job",
    "policy.v1.PodDisruptionBudget",
)
METADATA = {"$ref": "#/definitions/io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"}


class Types:
    """For each type, its fields and the type of each. A field whose content is not checked has an empty type."""

    def __init__(self, definitions: dict[str, Any]) -> None:
        self._definitions = definitions
        self.fields: dict[str, dict[str, str]] = {}

    def add(self, name: str, schema: dict[str, Any]) -> str:
        schema = schema.get("items", schema)
        if "$ref" in schema:
            full_name = schema["$ref"].rpartition("/")[2]
            name, schema = full_name.rpartition(".")[2], self._definitions[full_name]
        if "properties" not in schema:
            return ""
        if name not in self.fields:
            self.fields[name] = {}
            for field, each in schema["properties"].items():
                self.fields[name][field] = "" if field == "status" else self.add(f"{name}.{field}", each)
        return name


def main(openapi: str, *crds: str) -> None:
    types = Types(json.loads(Path(openapi).read_text())["definitions"])
    for name in BUILT_IN:
        types.add("", {"$ref": f"#/definitions/io.k8s.api.{name}"})
    for path in crds:
        crd = yaml.safe_load(Path(path).read_text())["spec"]
        fields = crd["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        types.add(crd["names"]["kind"], {"properties": {**fields, "metadata": METADATA}})
    lines = (f'"{name}":{json.dumps(fields, separators=(",", ":"))}' for name, fields in sorted(types.fields.items()))
    TARGET.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
