{{- define "feditd.name" -}}
{{- ternary .Release.Name (printf "%s-feditd" .Release.Name) (contains "feditd" .Release.Name) | trunc 48 | trimSuffix "-" -}}
{{- end }}

{{/* The `job` label of this site's metrics. */}}
{{- define "feditd.job" -}}
{{ .Release.Namespace }}/{{ include "feditd.name" . }}
{{- end }}

{{- define "feditd.selector" -}}
app.kubernetes.io/name: feditd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "feditd.labels" -}}
{{ include "feditd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "feditd.tag" -}}
{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "feditd.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
securityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
  {{- with .Values.runAsUser }}
  runAsUser: {{ int . }}
  runAsGroup: {{ int . }}
  fsGroup: {{ int . }}
  {{- end }}
{{- end }}

{{- define "feditd.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "feditd.siteFile" -}}
{{- $site := .Values.siteFile | trimPrefix "\uFEFF" | fromToml }}
{{- with $site.Error }}{{ fail (printf "siteFile is not TOML: %s" .) }}{{ end }}
{{- $kafka := $site.kafka | default dict }}
{{- range tuple "tls" "ca_file" "certificate_file" "key_file" "sasl" }}
{{- if hasKey $kafka . }}{{ fail (printf "siteFile sets kafka.%s; use the chart's kafka values for that" .) }}{{ end }}
{{- end }}
{{- with .Values.kafka }}
{{- $_ := set $kafka "tls" .tls }}
{{- if .ca.name }}{{ $_ = set $kafka "ca_file" "kafka-ca.pem" }}{{ end }}
{{- if .certificate.name }}
{{- $_ = set $kafka "certificate_file" "kafka-client.pem" }}
{{- $_ = set $kafka "key_file" "kafka-client.key" }}
{{- end }}
{{- if .sasl.mechanism }}
{{- $user := required "kafka.sasl.username is needed with a mechanism" .sasl.username }}
{{- $_ = set $kafka "sasl" (dict "mechanism" .sasl.mechanism "username" $user "password" (dict "file" "kafka-password")) }}
{{- end }}
{{- end }}
{{- /* Behind an Ingress the service sees plain HTTP, and would not mark its cookies as secure. */}}
{{- with .Values.ingress.host }}
{{- $url := printf "https://%s" . }}
{{- $site = merge $site (dict "access" (dict "url" $url)) }}
{{- end }}
{{- set $site "kafka" $kafka | toToml }}
{{- end }}
