global: { scrape_interval: 15s, evaluation_interval: 15s }
rule_files: [site.yaml]
scrape_configs:
  - job_name: feditd
    static_configs: [{ targets: ["feditd:8470"] }]
