{{- $settings := include "cloudctl.settings" . | fromJson -}}
{{- if and .Values.rbac.create (not .Values.dryRun) -}}
{{- $name := printf "%s:state" (include "cloudctl.clusterWideName" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name | quote }}
  namespace: {{ $settings.leaseNamespace | quote }}
  labels:
    {{- include "cloudctl.labels" . | nindent 4 }}
# The chart does not create these ConfigMaps, so no upgrade or sync can undo a pause.
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ printf "%s.pause" $settings.name | quote }}]
    verbs: [get]
  # The daemon creates them by server-side apply, which RBAC can limit to these names.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      {{- range list "status" "config" "history" "state" }}
      - {{ printf "%s.%s" $settings.name . | quote }}
      {{- end }}
    verbs: [get, create, patch]
  # It creates this one only as a dry run, to learn whether a quota or a policy would refuse a pause.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ printf "%s.trial" $settings.name | quote }}]
    verbs: [create, patch]
---
{{ include "cloudctl.binding" (dict "root" . "name" $name "namespace" $settings.leaseNamespace) }}
{{- end }}
