image:
  repository: feditd
  tag: "" # else the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# These three are read once, when the federation is made on an empty volume.
address: "" # the host:port that sites connect to
terms: {} # options of `feditd federation init`, such as { task: days, cohort: 3 }
siteFile: "" # the text of a site file, where the task needs one

schedule: {} # options of `feditd federation coordinator`, such as { every: 21600, quorum: 0.5 }

# The coordinator ends TLS itself, with a certificate that its sites have pinned: put no proxy that ends TLS before it.
service:
  type: ClusterIP # LoadBalancer for sites outside the cluster
  port: 443
  annotations: {}

storage:
  size: 1Gi
  className: ""

resources: { requests: { cpu: 500m, memory: 1Gi }, limits: { memory: 4Gi } }
nodeSelector: {}
tolerations: []
runAsUser: 10001 # null where the cluster assigns one
logFormat: json

networkPolicy:
  enabled: true # nothing goes out
  sitesFrom: [] # else anyone; a site without an invited key is refused
  metricsFrom:
    - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } }

monitoring:
  serviceMonitor: false # these two need the Prometheus Operator
  rules: false
  labels: {} # that your Prometheus selects them by
