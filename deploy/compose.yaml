# One machine, to try it all out. Set VOUCHLINE_METRICS_TOKEN and GRAFANA_PASSWORD, then
#   docker compose -f deploy/compose.yaml up --build
name: vouchline

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # A producer that came first would otherwise make a topic with the wrong settings.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 1m

  vouchline:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command:
      - run
      - vouchline.examples.refunds:app
      - --metrics=0.0.0.0:9464
      - --state-dir=/var/lib/vouchline/state
      - --store=/var/lib/vouchline/refunds.duckdb
    environment:
      VOUCHLINE_BOOTSTRAP: kafka:19092
      VOUCHLINE_METRICS_TOKEN: ${VOUCHLINE_METRICS_TOKEN:?set it to a secret, with which Prometheus scrapes}
    volumes: ["vouchline:/var/lib/vouchline"]
    init: true
    restart: unless-stopped
    stop_grace_period: 30s # the supervisor gives its workers 15 s
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9464); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
      interval: 15s
      start_period: 1m

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [metrics_token]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a password for the Grafana user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/pipeline.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  metrics_token: {environment: VOUCHLINE_METRICS_TOKEN}

volumes: {kafka: {}, vouchline: {}, prometheus: {}, grafana: {}}
