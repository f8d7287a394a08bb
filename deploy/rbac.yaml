# Everything that kubectl-consolidate reads, and nothing else. See docs/permissions.md.
# Both roles are granted to the group "kubectl-consolidate". Change the subjects to suit, and the namespace if
# Karpenter does not run in kube-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-consolidate
rules:
  # Only `churn --watch` watches.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeoverlays]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes, events, namespaces, persistentvolumeclaims, persistentvolumes, podtemplates]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses, volumeattachments]
    verbs: [list]
  # Optional: kube-scheduler spreads the pods of a Service, so these say where pods land.
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  # Optional: without these, a fix that needs one more pod cannot tell whether it would be created.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  # Optional: advice on requests rests on these.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  # Node classes. Keep those of your provider.
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list]
  - apiGroups: [eks.amazonaws.com]
    resources: [nodeclasses]
    verbs: [list]
  - apiGroups: [karpenter.azure.com]
    resources: [aksnodeclasses]
    verbs: [list]
  - apiGroups: [karpenter.k8s.gcp]
    resources: [gcenodeclasses]
    verbs: [list]
  - apiGroups: [karpenter.kwok.sh]
    resources: [kwoknodeclasses]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubectl-consolidate
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubectl-consolidate
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: kubectl-consolidate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-consolidate
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [get]
  # Karpenter's own prices, from its /metrics. These two rules reach every port of every pod in the namespace,
  # because pod names change. Without them, pass --prices or accept estimated prices.
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # Karpenter's log, for `history`. This reaches the log of every pod in the namespace. Without it, events are used.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubectl-consolidate
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubectl-consolidate
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: kubectl-consolidate
