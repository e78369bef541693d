apiVersion: v2
name: elbowroom
description: Finds pods that are stuck or badly placed, says why, and repairs them without taking a replica down.
type: application
version: 0.1.0
appVersion: v0.1.0
# The -0 admits versions such as v1.33.1-eks-1234.
kubeVersion: ">=1.30.0-0"
keywords: [scheduling, karpenter, cluster-autoscaler, spot]
