{{- define "cloudctl.pod" -}}
{{- $settings := include "cloudctl.settings" . | fromJson -}}
{{- $secret := (.Values.notifications | default dict).existingSecret -}}
{{- $checksum := dict "checksum/config" (include "cloudctl.restartChecksum" .) -}}
metadata:
  labels:
    {{- include "cloudctl.labelsWith" (list . .Values.podLabels) | nindent 4 }}
  annotations:
    {{- mergeOverwrite dict (.Values.podAnnotations | default dict) $checksum | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "cloudctl.serviceAccountName" . | quote }}
  automountServiceAccountToken: true
  enableServiceLinks: false
  hostNetwork: {{ .Values.hostNetwork }}
  dnsPolicy: {{ .Values.dnsPolicy }}
  # cloudctl takes up to 20 s to finish its work and release the Lease.
  terminationGracePeriodSeconds: 30
  {{- range $key, $value := pick .Values "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "topologySpreadConstraints" }}
  {{- if $value }}
  {{- dict $key $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with include "cloudctl.affinity" . | fromYaml }}
  affinity:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .Values.podSecurityContext }}
  securityContext:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: cloudctl
      image: {{ include "cloudctl.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args:
        - run
        - --config
        - /etc/cloudctl/config.yaml
        {{- if .Values.dryRun }}
        - --dry-run
        {{- end }}
      env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        {{- if .Values.apiServer.host }}
        - name: KUBERNETES_SERVICE_HOST
          value: {{ .Values.apiServer.host | quote }}
        - name: KUBERNETES_SERVICE_PORT
          value: {{ .Values.apiServer.port | quote }}
        {{- end }}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.extraEnvFrom }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        - name: metrics
          containerPort: {{ $settings.port }}
      {{- /* A Node that is not initialized may have no IP yet, and then neither has a pod on its network. */}}
      {{- $target := dict "port" "metrics" }}
      {{- if .Values.hostNetwork }}
      {{- $_ := set $target "host" ($settings.host | default "127.0.0.1") }}
      {{- end }}
      startupProbe:
        httpGet:
          path: /healthz
          {{- toYaml $target | nindent 10 }}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 60
      livenessProbe:
        httpGet:
          path: /healthz
          {{- toYaml $target | nindent 10 }}
        periodSeconds: 10
        timeoutSeconds: 5
      readinessProbe:
        httpGet:
          path: /readyz
          {{- toYaml $target | nindent 10 }}
        periodSeconds: 5
        timeoutSeconds: 5
      terminationMessagePolicy: FallbackToLogsOnError
      {{- range $key, $value := pick .Values "resources" "securityContext" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      volumeMounts:
        {{- /* The whole directory: a subPath mount never sees an update. */}}
        - name: config
          mountPath: /etc/cloudctl
          readOnly: true
        {{- if $secret }}
        - name: notifications
          mountPath: /etc/cloudctl/secrets
          readOnly: true
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      configMap:
        name: {{ include "cloudctl.fullname" . | quote }}
    {{- if $secret }}
    {{- /* Nodes must be looked after even if it is missing, and `status` then says so. */}}
    - name: notifications
      secret:
        secretName: {{ $secret | quote }}
        optional: true
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
