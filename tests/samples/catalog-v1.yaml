# Made-up prices, to show the format.
apiVersion: kubectl-consolidate/v1
kind: Catalog
nodeClassKind: AKSNodeClass
currency: USD
asOf: 2026-09-01
instanceTypes:
  - name: Standard_D2s_v5
    labels:
      kubernetes.io/arch: amd64
      karpenter.azure.com/sku-family: D
      karpenter.azure.com/sku-cpu: 2
    capacity: {cpu: 2, memory: 7577Mi, pods: 250, ephemeral-storage: 128G}
    allocatable: {cpu: 1900m, memory: 4984Mi}
    offerings:
      - {capacityType: on-demand, zones: [eastus-1, eastus-2], price: 0.1}
      - {capacityType: spot, zones: [eastus-1], price: 0.02}
      - {capacityType: spot, zones: [eastus-2], price: null}
  - name: Standard_E8s_v5
    labels:
      kubernetes.io/arch: amd64
      karpenter.azure.com/sku-family: E
      karpenter.azure.com/sku-cpu: 8
      karpenter.azure.com/sku-storage-premium-capable: true
    capacity: {cpu: 8, memory: 60620Mi, pods: 250, ephemeral-storage: 128G}
    allocatable: {cpu: 7820m, memory: 54259Mi}
    offerings:
      - {capacityType: on-demand, zones: [eastus-1], price: 0.5}
      - {capacityType: on-demand, zones: [eastus-2], price: 0.5, available: false}
