apiVersion: 1
providers:
  - { name: feditd, folder: feditd, type: file, options: { path: /etc/grafana/feditd } }
