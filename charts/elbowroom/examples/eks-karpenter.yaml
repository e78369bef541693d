# Karpenter on EKS. Elbowroom works through NodePools, and needs no AWS credentials for that.
config:
  mode: annotated
  daemonSets:
    namespaces: [kube-system, monitoring]
  capacity:
    # Whole names: without capacity.aws, a glob finds only the types seen, their kin and the usual sizes.
    instanceTypes: [m6i.xlarge, m6a.xlarge, m7i.xlarge, m6i.2xlarge]
    limitRaisePercent: 10

# Stay on the nodes that Karpenter itself runs on.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: karpenter.sh/nodepool, operator: DoesNotExist}
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        app.kubernetes.io/name: elbowroom
