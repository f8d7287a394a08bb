# kubectl consolidate in k9s. Copy this file to ~/.config/k9s/plugins/ (see docs/install.md).
#
# Names reach the shell only as arguments. KUBECONFIG is a variable, not a flag, because it may list several files.
plugins:
  consolidate-why-node:
    shortCut: Shift-W
    description: Why kept or removed
    scopes: [nodes, nodeclaims]
    command: env
    args:
      - KUBECONFIG=$KUBECONFIG
      - sh
      - -c
      - &run-and-wait 'kubectl consolidate "$@"; printf "\nPress Enter to return to k9s. "; read -r _'
      - sh
      - why
      - $NAME
      - --context=$CONTEXT
  consolidate-why-workload:
    shortCut: Shift-W
    description: Nodes it holds
    scopes: &workloads [pods, deployments, statefulsets, daemonsets, replicasets, jobs, cronjobs]
    command: env
    args: [KUBECONFIG=$KUBECONFIG, sh, -c, *run-and-wait, sh, why, $RESOURCE_NAME/$NAME, --namespace=$NAMESPACE, --context=$CONTEXT]
  consolidate-history:
    shortCut: Shift-H
    description: Karpenter evictions
    scopes: *workloads
    command: env
    args: [KUBECONFIG=$KUBECONFIG, sh, -c, *run-and-wait, sh, history, $RESOURCE_NAME/$NAME, --namespace=$NAMESPACE, --context=$CONTEXT]
  consolidate-plan:
    shortCut: Shift-W
    description: Consolidation plan
    scopes: [nodepools]
    command: env
    args: [KUBECONFIG=$KUBECONFIG, sh, -c, *run-and-wait, sh, plan, --nodepool=$NAME, --context=$CONTEXT]
