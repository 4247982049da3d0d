{{- $name := include "feditd.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "feditd.labels" . | nindent 4 }}
spec:
  selector: {{- include "feditd.selector" . | nindent 4 }}
    app.kubernetes.io/component: api
  ports:
    - { name: http, port: 8470, targetPort: http }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  labels: {{- include "feditd.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a role that fails is the one to hear from
  selector: {{- include "feditd.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 8470, targetPort: http }
{{- with .Values.ingress }}
{{- if .host }}
---
# It has no pods. The Ingress sends here the paths that ask for no sign-in, and are for the cluster alone.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-closed
  labels: {{- include "feditd.labels" $ | nindent 4 }}
spec:
  selector: {{- include "feditd.selector" $ | nindent 4 }}
    app.kubernetes.io/component: closed
  ports:
    - { name: http, port: 8470 }
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "feditd.labels" $ | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - { hosts: [{{ quote .host }}], secretName: {{ required "ingress.tlsSecret is needed with a host" .tlsSecret | quote }} }
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          {{- range tuple "/metrics" "/readyz" }}
          - { path: {{ . }}, pathType: Prefix, backend: { service: { name: {{ $name }}-closed, port: { name: http } } } }
          {{- end }}
          - { path: /, pathType: Prefix, backend: { service: { name: {{ $name }}, port: { name: http } } } }
{{- end }}
{{- end }}
