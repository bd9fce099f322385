{{/* Refuses values that are each valid, but together are unsafe or cannot work. */}}
{{- define "cloudctl.checks" -}}
{{- $settings := include "cloudctl.settings" . | fromJson -}}
{{- $port := int $settings.port -}}

{{- if eq (toString .Values.enabled) "false" -}}
  {{- fail "enabled=false would install cloudctl all the same. It works only in a parent chart whose dependency has condition: cloudctl.enabled." -}}
{{- end -}}

{{- /* Some tools drop the version's suffix, so nothing is concluded from its absence. */ -}}
{{- if contains "-eks-" (toString .Capabilities.KubeVersion) -}}
  {{- $fix := "Put -f values-eks.yaml, from the chart's folder, before your own values. For a subchart, copy its content into them." -}}
  {{- if has .Values.nodeRoleLabel (list "node-role.kubernetes.io/control-plane" "node-role.kubernetes.io/master") -}}
    {{- fail (printf "This is EKS, where no Node has the label %s, so no pod would run. %s" .Values.nodeRoleLabel $fix) -}}
  {{- end -}}
  {{- /* A user who asks for lifecycle by name gets it, and `status` lists that as a problem. */ -}}
  {{- if and $settings.lifecycle (not (dig "lifecycle" "enabled" false (include "cloudctl.config" . | fromJson))) -}}
    {{- fail (printf "Lifecycle is on by default, but EKS deletes Nodes itself, so cloudctl's guards could not protect them. %s" $fix) -}}
  {{- end -}}
{{- end -}}

{{- if and $settings.mustBeAlone (or (eq .Values.kind "DaemonSet") (gt (int .Values.replicas) 1)) -}}
  {{- fail "With config.leaderElection.enabled=false every pod would act at once. Turn it on, or set kind=Deployment and replicas=1." -}}
{{- end -}}

{{- if and $settings.retirement (not $settings.hasClusterName) -}}
  {{- fail "Retirement terminates only instances that carry the cluster's tag. Set config.clusterName." -}}
{{- end -}}

{{- if and $settings.interruptions (not $settings.hasClusterName) -}}
  {{- fail "Interruptions completes only the hooks of instances that carry the cluster's tag. Set config.clusterName." -}}
{{- end -}}
{{- if and $settings.interruptions (not (include "cloudctl.config" . | fromJson).interruptions.queueUrl) -}}
  {{- fail "The notices come through an SQS queue. Set config.interruptions.queueUrl." -}}
{{- end -}}

{{- if and $settings.unregistered (not $settings.hasClusterName) -}}
  {{- fail "Instances with no Node are found by the cluster's tag. Set config.clusterName." -}}
{{- end -}}

{{- if not (or (.Values.notifications | default dict).existingSecret .Values.extraVolumeMounts) -}}
  {{- range dig "notifications" "webhooks" list (include "cloudctl.config" . | fromJson) -}}
    {{- if hasPrefix "/etc/cloudctl/secrets/" (.urlFile | default "") -}}
      {{- fail "A webhook's urlFile is under /etc/cloudctl/secrets, where nothing is mounted. Set notifications.existingSecret to the Secret that holds the URL." -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- if or (lt $port 1) (gt $port 65535) -}}
  {{- fail "The probes need a fixed port, from 1 to 65535, in config.metrics.bindAddress. Write it like :10268." -}}
{{- end -}}
{{- if and .Values.hostNetwork (lt $port 1024) -}}
  {{- fail "cloudctl is not root, so on the host's network config.metrics.bindAddress needs a port of 1024 or more." -}}
{{- end -}}
{{- if and $settings.host (not .Values.hostNetwork) -}}
  {{- fail "The kubelet's probes could not reach the host in config.metrics.bindAddress. Leave it out, as in :10268, or set hostNetwork=true." -}}
{{- end -}}
{{- if and $settings.host .Values.podMonitor.enabled -}}
  {{- fail "Prometheus scrapes each pod's own IP. Leave the host out of config.metrics.bindAddress, or set podMonitor.enabled=false." -}}
{{- end -}}

{{- if and (regexMatch "^(127\\.[0-9.]+|localhost|::1)$" (.Values.apiServer.host | default "")) (not .Values.hostNetwork) -}}
  {{- fail "A loopback apiServer.host is the pod itself. Set hostNetwork=true." -}}
{{- end -}}

{{- if and (.Values.networkPolicy | default dict).enabled .Values.hostNetwork -}}
  {{- fail "Most CNIs apply no NetworkPolicy to a pod on the host's network. Set networkPolicy.enabled=false, or hostNetwork=false." -}}
{{- end -}}

{{- if and (not .Values.serviceAccount.create) (not .Values.serviceAccount.name) -}}
  {{- fail "With serviceAccount.create=false, set serviceAccount.name to the account that you made." -}}
{{- end -}}
{{- if and .Values.rbac.create (eq (include "cloudctl.serviceAccountName" .) "default") -}}
  {{- fail "Every pod of the namespace would get cloudctl's rights through the account default. Choose another serviceAccount.name." -}}
{{- end -}}

{{- if and .Values.prometheusRule.enabled (not .Values.podMonitor.enabled) (not .Values.prometheusRule.job) -}}
  {{- fail "The alerts would find no metrics. Set podMonitor.enabled=true, or prometheusRule.job to the job that scrapes cloudctl." -}}
{{- end -}}
{{- end -}}
