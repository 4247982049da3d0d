apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "feditd.name" . }}
  labels: {{- include "feditd.labels" . | nindent 4 }}
data:
  site.toml: {{ include "feditd.siteFile" . | toJson }}
