apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "cloudctl.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "cloudctl.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- $config := include "cloudctl.withoutNulls" (.Values.config | default dict) | fromJson }}
    {{- /* Helm erases "<no value>" from its output and leaves a key "<<" unquoted. Its JSON escapes "<". */}}
    {{- $text := toYaml $config }}
    {{- $text = ternary (toPrettyJson $config) $text (contains "<" $text) }}
    {{- /* A ConfigMap holds 1 MiB, of which a large table's indents would take much. */}}
    {{- ternary (toJson $config) $text (gt (len $text) 524288) | nindent 4 }}
