---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default, annotations: {note: SECRET}}
spec: {userData: SECRET, role: SECRET, tags: {a: SECRET}, kubelet: {maxPods: 20}, blockDeviceMappings: [{ebs: {volumeSize: 50Gi, kmsKeyID: SECRET}}]}
status: {subnets: [{id: SECRET, zone: zone-a}]}
---
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata: {name: default}
spec: {vnetSubnetID: SECRET, maxPods: 30}
---
apiVersion: eks.amazonaws.com/v1
kind: NodeClass
metadata: {name: default}
spec: {certificateBundles: [{data: SECRET}], ephemeralStorage: {size: 160Gi}}
