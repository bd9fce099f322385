# For EKS, where no pod can run on the control plane and AWS's own controller deletes Nodes.
kind: Deployment
replicas: 2
nodeRoleLabel: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}

config:
  lifecycle:
    enabled: false
  # To drain Nodes ahead of AWS's maintenance, also set clusterName and:
  # retirement:
  #   enabled: true
  #   scheduledEvents: true

# Pod Identity needs nothing here. For IRSA:
# serviceAccount:
#   annotations:
#     eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/cloudctl
