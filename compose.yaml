# A cluster on one machine, for trying it out. docs/deploying.md says how to start it. Ports open on loopback alone.
name: feditd

services:
  feditd:
    build: .
    environment:
      FEDITD_KAFKA: kafka:19092
      FEDITD_REDIS: redis://:${REDIS_PASSWORD:?}@redis:6379/0
      FEDITD_DATABASE: postgresql://feditd:${POSTGRES_PASSWORD:?}@postgres/feditd
      FEDITD_KEY: ${FEDITD_KEY:?}
      FEDITD_TOKEN: ${FEDITD_TOKEN:?}
      FEDITD_SITE: /etc/feditd/site.toml
    volumes: [./deploy/site.toml:/etc/feditd/site.toml:ro]
    ports: ["127.0.0.1:8470:8470"]
    depends_on:
      kafka: { condition: service_healthy }
      redis: { condition: service_started }
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/readyz')"]
      start_period: 2m
    cap_drop: [ALL]
    stop_grace_period: 1m
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:19092", --list]
      interval: 15s
      start_period: 1m
    restart: unless-stopped

  redis: # keeps nothing on disk: its state is rebuilt from PostgreSQL and Kafka
    image: redis:7.2
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment: { POSTGRES_USER: feditd, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}" }
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=feditd]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./helm/feditd/rules/site.yaml:/etc/prometheus/site.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./deploy/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/feditd.yaml:ro
      - ./deploy/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/feditd.yaml:ro
      - ./helm/feditd/dashboards:/etc/grafana/feditd:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes: { kafka: {}, postgres: {}, prometheus: {} }
