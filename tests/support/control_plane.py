"""A real kube-scheduler and kube-controller-manager beside the API server. Neither listens on any port."""

from tests.support.apiserver import ApiServer, binary

CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,disruption"


class ControlPlane(ApiServer):
    def start_scheduler(self, config=None):
        """`config` is the path of a KubeSchedulerConfiguration, which must name the kubeconfig itself."""
        source = f"--config={config}" if config else f"--kubeconfig={self.kubeconfig()}"
        self._start_client("kube-scheduler", source, "--vmodule=schedule_one=10")

    def start_controllers(self):
        self._start_client(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig()}",
            f"--controllers={CONTROLLERS}",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        )

    def stop_scheduler(self):
        """Returns its log."""
        self._kill("kube-scheduler")
        log = self.folder / "kube-scheduler.log"
        text = log.read_text()
        log.unlink()
        return text

    def _start_client(self, name, *flags):
        self._binaries[name] = binary(name)
        self._spawn(name, "--secure-port=0", "--leader-elect=false", *flags)

    def items(self, path):
        listed = self.request("GET", path)
        kind = {"apiVersion": listed["apiVersion"], "kind": listed["kind"].removesuffix("List")}
        return [{**kind, **item} for item in listed["items"]]
