# docs/deploying.md walks through these. Secrets are named here, never given.

image:
  repository: feditd
  tag: "" # else the chart's appVersion
  gpuTag: "" # else the tag with -cuda added
  pullPolicy: IfNotPresent
  pullSecrets: []

# The site file's text: --set-file siteFile=site.toml. The chart adds the connection's keys to its [kafka] table.
siteFile: ""

secrets:
  key: { name: feditd, key: key } # without it the database cannot be read
  token: { name: feditd, key: token } # that programs send to the API
  redis: { name: feditd, key: redis } # rediss://user:password@host:6379/0
  database: { name: feditd, key: database } # postgresql://user:password@host/feditd?sslmode=verify-full

kafka:
  servers: "" # host:port,host:port
  tls: true
  ca: { name: "", key: ca.crt } # a Secret; else the system's authorities
  certificate: { name: "", certificateKey: tls.crt, keyKey: tls.key } # a Secret with a client certificate
  sasl:
    mechanism: "" # PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512
    username: ""
    password: { name: feditd, key: kafka-password }

# A Deployment for each role that has replicas. Each may also have its own nodeSelector, tolerations, affinity and
# runtimeClassName. `scaling` sets the most replicas, and the lag that one replica is to carry; see `autoscaling`.
roles:
  api:
    replicas: 2
    resources: { requests: { cpu: 500m, memory: 512Mi }, limits: { memory: 2Gi } }
  intake:
    replicas: 1
    scaling: { maxReplicas: 4, lag: 50000 } # records; more replicas than partitions stay idle
    resources: { requests: { cpu: "1", memory: 512Mi }, limits: { memory: 2Gi } }
  sequencer:
    replicas: 1
    scaling: { maxReplicas: 4, lag: 500 } # frames; more replicas than kafka.shards stay idle
    resources: { requests: { cpu: "1", memory: 512Mi }, limits: { memory: 4Gi } }
  scorer:
    replicas: 1
    gpu: false
    scaling: { maxReplicas: 4, lag: 5000 } # people; more replicas than kafka.shards stay idle
    # The scorer, the trainer and the federation each hold the site's history, which grows: see docs/speed.md.
    resources: { requests: { cpu: "1", memory: 1Gi }, limits: { memory: 16Gi } }
  feed:
    replicas: 1
    resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 1Gi } }
  trainer:
    replicas: 1
    gpu: false
    resources: { requests: { cpu: 500m, memory: 1Gi }, limits: { memory: 16Gi } }
  housekeeping:
    replicas: 1
    resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 1Gi } }
  federation:
    replicas: 1
    gpu: false
    resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 16Gi } }
  flows:
    replicas: 0 # needs [flows] in the site file
    resources: { requests: { cpu: 500m, memory: 512Mi }, limits: { memory: 2Gi } }
  follow:
    replicas: 0 # needs `follow` in the site file, and a volume with the logs
    resources: { requests: { cpu: 500m, memory: 512Mi }, limits: { memory: 2Gi } }
  pull:
    replicas: 0 # needs [pull] in the site file, its secrets, and egress to the vendors
    resources: { requests: { cpu: 100m, memory: 512Mi }, limits: { memory: 2Gi } }

migration:
  resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 1Gi } }

# For every role: the secrets and files that the site file names, such as those of feeds.
env: []
volumes: []
volumeMounts: []
podAnnotations: {}
runAsUser: 10001 # null where the cluster assigns one
logFormat: json

autoscaling:
  by: none # keda, or hpa where an adapter serves feditd_lag as an external metric
  prometheus: "" # for keda, such as http://prometheus-operated.monitoring:9090

ingress:
  host: "" # none is made without one
  className: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true
  consoleFrom: # add the ingress controller, and whatever posts events
    - podSelector: {}
  metricsFrom:
    - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } }
  egress: # besides DNS; narrow it with `to`, and add the ports of your feeds
    - ports: [{ port: 443 }, { port: 5432 }, { port: 6379, endPort: 6380 }, { port: 9092, endPort: 9096 }]

monitoring:
  serviceMonitor: false # these two need the Prometheus Operator
  rules: false
  labels: {} # that your Prometheus selects them by
  dashboards: false # a ConfigMap for Grafana's sidecar
  dashboardLabels: { grafana_dashboard: "1" }
