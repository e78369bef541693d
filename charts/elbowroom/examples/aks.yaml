# AKS with its cluster autoscaler. Elbowroom may clone one agent pool as spot pools of other sizes.
# Put in your own subscription, resource group, cluster, pool and identity.
config:
  mode: annotated
  daemonSets:
    namespaces: [monitoring]
  capacity:
    instanceTypes: [Standard_D4s_v5, Standard_D4as_v5, Standard_D4ds_v5]
    maxAddedPools: 3
    sourceGroups: [spot]
    azure:
      subscriptionID: 00000000-0000-0000-0000-000000000000
      resourceGroup: production
      cluster: production

# Workload identity.
serviceAccount:
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000
podLabels:
  azure.workload.identity/use: "true"

# Run on the system pool.
nodeSelector:
  kubernetes.azure.com/mode: system
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
