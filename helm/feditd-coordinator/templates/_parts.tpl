{{- define "coordinator.name" -}}
{{- ternary .Release.Name (printf "%s-coordinator" .Release.Name) (contains "coordinator" .Release.Name) | trunc 48 | trimSuffix "-" -}}
{{- end }}

{{- define "coordinator.labels" -}}
app.kubernetes.io/name: feditd-coordinator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "coordinator.options" -}}
{{- range $name, $value := . }}
- {{ printf "--%s=%s" $name (toJson $value | trimAll `"`) | quote }}
{{- end }}
{{- end }}

{{- define "coordinator.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
workingDir: /var/lib/feditd
env:
  - { name: FEDITD_SITE, value: /etc/feditd/site.toml }
  - { name: FEDITD_LOG_FORMAT, value: {{ .Values.logFormat }} }
resources: {{ toJson .Values.resources }}
volumeMounts:
  - { name: data, mountPath: /var/lib/feditd }
  - { name: site, mountPath: /etc/feditd, readOnly: true }
  - { name: scratch, mountPath: /tmp }
{{- end }}
