{{/* The keys of the config that shape the manifests, with cloudctl's defaults, as JSON. */}}
{{- define "cloudctl.settings" -}}
{{- $config := include "cloudctl.config" . | fromJson -}}
{{- $settings := dict "name" ($config.name | default "cloudctl") -}}

{{- $controllers := (.Files.Get "files/controllers.json" | fromJson).controllers -}}
{{- $rules := list -}}
{{- range $name, $declared := merge (dict "leaderElection" (dict "enabled" true)) $controllers -}}
  {{- $section := get $config $name | default dict -}}
  {{- /* `default` would take false for unset, so the type is tested. */ -}}
  {{- $enabled := ternary $section.enabled $declared.enabled (kindIs "bool" $section.enabled) -}}
  {{- $_ := set $settings $name $enabled -}}
  {{- range $declared.rights -}}
    {{- if and $enabled (not (and .writes $.Values.dryRun)) (or (not .onlyIfSet) (get $section .onlyIfSet)) -}}
      {{- $rules = append $rules (toJson .rule) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $settings "rules" (uniq $rules) -}}

{{- $_ := set $settings "hasClusterName" (not (empty (or $config.clusterName $config.clusterNameFromInstance))) -}}
{{- $_ := set $settings "takesLease" (and $settings.leaderElection (not .Values.dryRun)) -}}
{{- $_ := set $settings "mustBeAlone" (not (or $settings.leaderElection .Values.dryRun)) -}}
{{- $_ := set $settings "leaseNamespace" (($config.leaderElection | default dict).namespace | default .Release.Namespace) -}}

{{- $address := ($config.metrics | default dict).bindAddress | default ":10268" -}}
{{- $host := regexReplaceAll ":[0-9]+$" $address "" | trimAll "[]" -}}
{{- $_ := set $settings "host" (ternary "" $host (has $host (list "0.0.0.0" "::"))) -}}
{{- $_ := set $settings "port" (regexFind "[0-9]+$" $address | atoi) -}}
{{- toJson $settings -}}
{{- end -}}

{{/* Covers the keys that need a restart. The other sections reload in the running pods. */}}
{{- define "cloudctl.restartChecksum" -}}
{{- $config := include "cloudctl.config" . | fromJson -}}
{{- $declared := .Files.Get "files/controllers.json" | fromJson -}}
{{- range $declared.reloadable -}}
  {{- $isOn := (get $config . | default dict).enabled -}}
  {{- $config = omit $config . -}}
  {{- if and $isOn (not (get $declared.controllers .).startsOnReload) -}}
    {{- $_ := set $config . true -}}
  {{- end -}}
{{- end -}}
{{- $config | toJson | sha256sum -}}
{{- end -}}
