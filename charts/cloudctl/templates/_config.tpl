{{/* The config as JSON. Many templates read it, so it lacks the tables, which can be large. */}}
{{- define "cloudctl.config" -}}
{{- include "cloudctl.withoutNulls" (omit (.Values.config | default dict) "tables") -}}
{{- end -}}

{{/* As JSON. Helm removes a null only where the chart has a default, so the others go here. */}}
{{- define "cloudctl.withoutNulls" -}}
{{- $copy := . | toJson | fromJson -}}
{{- include "cloudctl.dropNulls" $copy -}}
{{- toJson $copy -}}
{{- end -}}

{{/* Changes its argument, and prints nothing. */}}
{{- define "cloudctl.dropNulls" -}}
{{- $parent := . -}}
{{- range $key, $value := $parent -}}
  {{- if or (kindIs "map" $value) (kindIs "slice" $value) -}}
    {{- include "cloudctl.dropNulls" $value -}}
  {{- else if and (kindIs "invalid" $value) (kindIs "map" $parent) -}}
    {{- $_ := unset $parent $key -}}
  {{- end -}}
{{- end -}}
{{- end -}}
