# cluster-autoscaler on EKS. Elbowroom may clone one managed node group as spot groups of other types.
# Put in your own region, cluster, group and role.
config:
  mode: annotated
  daemonSets:
    namespaces: [kube-system, monitoring]
  capacity:
    instanceTypes: ["m6*.xlarge", "m7*.xlarge"]
    maxHourlyPrice: 0.25
    maxAddedPools: 3
    sourceGroups: [workers-spot]
    aws:
      region: eu-west-1
      cluster: production

# IAM roles for service accounts.
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/elbowroom
