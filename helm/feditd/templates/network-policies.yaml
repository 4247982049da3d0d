{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "feditd.name" $ }}
  labels: {{- include "feditd.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "feditd.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty `from` would let everyone in. */}}
  {{- with .metricsFrom }}
  ingress:
    - { from: {{ toJson . }}, ports: [{ port: http }] }
  {{- end }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- range .egress }}
    - {{ toJson . }}
    {{- end }}
{{- with .consoleFrom }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "feditd.name" $ }}-api
  labels: {{- include "feditd.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "feditd.selector" $ | nindent 6 }}
      app.kubernetes.io/component: api
  policyTypes: [Ingress]
  ingress:
    - { from: {{ toJson . }}, ports: [{ port: http }] }
{{- end }}
{{- end }}
{{- end }}
