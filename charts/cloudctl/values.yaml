# docs/reference/chart.md describes every value.

# The config file, key for key (docs/reference/configuration.md). A key that is left out has cloudctl's default.
# Quote tag values and account IDs: Helm reads 0042, 1.10 and no as numbers and booleans.
config: {}
#   clusterName: prod
#   tagging:
#     tags:
#       costCenter: "0042"

# Decide and log, but write nothing. The account then gets only read rights.
dryRun: false

notifications:
  # A Secret of yours that holds webhooks' URLs. Each key is mounted as /etc/cloudctl/secrets/KEY, for a
  # urlFile in config.notifications.webhooks.
  existingSecret: ""

image:
  # No image is published. Build one from the Dockerfile, push it, and name it here.
  repository: localhost/cloudctl
  # If empty, the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# DaemonSet or Deployment.
kind: DaemonSet
# For a Deployment.
replicas: 2
# For a Deployment: drains take one pod at a time.
podDisruptionBudget:
  enabled: true

# Pods run only on Nodes that have this label, whatever its value. "" allows every Node.
nodeRoleLabel: node-role.kubernetes.io/control-plane
nodeSelector: {}
affinity: {}
topologySpreadConstraints: []
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  - {key: node-role.kubernetes.io/master, operator: Exists}
  - {key: node-role.kubernetes.io/etcd, operator: Exists}
  - {key: CriticalAddonsOnly, operator: Exists}
  - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
priorityClassName: system-cluster-critical

# Needs no CNI, and reaches instance metadata with a hop limit of 1. Takes the metrics port on the host.
hostNetwork: false
# The Node's resolver: cloudctl looks up only AWS's names, and cluster DNS may be waiting for cloudctl.
dnsPolicy: Default
# Reach the API server here, not at its service IP. Its certificate must name the host.
apiServer:
  host: ""
  port: 6443

# Lets in only the metrics port. Lets out only DNS, HTTPS, apiServer.port and requests for credentials.
networkPolicy:
  enabled: false
  # Who may reach the metrics port, as in a rule's `from`. If empty, anyone.
  metricsFrom: []
  # More egress rules, as for a proxy.
  extraEgress: []

# docs/internals/performance.md gives the use by cluster size.
resources:
  requests:
    cpu: 50m
    memory: 160Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

serviceAccount:
  create: true
  name: ""
  annotations: {}
rbac:
  create: true

fullnameOverride: ""
commonLabels: {}
annotations: {}
podLabels: {}
podAnnotations: {}
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []

# These two need the Prometheus Operator.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # The job label of this release's metrics. If empty, the one that the PodMonitor gives them.
  job: ""
  # Where you serve docs/alerts.md. Each alert then links to its entry.
  runbookUrl: ""
  alertLabels: {}
  disabledAlerts: []

# A ConfigMap for Grafana's dashboard sidecar. One serves every release.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}
