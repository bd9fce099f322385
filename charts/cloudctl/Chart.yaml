apiVersion: v2
name: cloudctl
description: Keeps Kubernetes Nodes and their EC2 instances in step. For Kubernetes 1.30 to 1.34.
# No kubeVersion: Helm would refuse to upgrade a release that works on a cluster outside the tested range.
type: application
version: 0.3.0
appVersion: "0.3.0"
keywords: [aws, ec2, nodes, tagging]
