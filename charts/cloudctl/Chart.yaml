apiVersion: v2
name: cloudctl
description: Keeps Kubernetes Nodes and their EC2 instances in step
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [aws, ec2, nodes, tagging]
