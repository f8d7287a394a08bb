# Optional: lets kubectl-consolidate read usage from Prometheus through the API server. See docs/tune.md.
# Set both namespaces to that of your Prometheus, and the name to its Service and port number. The names here are those
# of kube-prometheus-stack. The rule allows any GET on that one port, so it shows every metric there.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-consolidate-prometheus
  namespace: monitoring
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["kube-prometheus-stack-prometheus:9090", "prometheus-operated:9090"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubectl-consolidate-prometheus
  namespace: monitoring
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubectl-consolidate-prometheus
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: kubectl-consolidate
