# The whole system on one machine. Run prepare.sh first.
name: histoloop

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-service: &service
  <<: *confined
  image: ${HISTOLOOP_IMAGE:-histoloop:cpu}
  # The image is built here, and whatever a public registry has under its name is not it.
  pull_policy: never
  init: true
  # Longer than HISTOLOOP_DRAIN_S.
  stop_grace_period: 90s
  healthcheck:
    # Unlike urllib, http.client ignores the proxy that Docker may put in the environment.
    test:
      - CMD
      - python
      - -c
      - |
        from http.client import HTTPConnection
        monitor = HTTPConnection("127.0.0.1", 9090)
        monitor.request("GET", "/readyz")
        raise SystemExit(monitor.getresponse().status != 200)
    interval: 10s
    timeout: 5s
    start_period: 5m

# A variable without a value is passed on only if it is set.
x-environments:
  common: &common
    HISTOLOOP_LISTEN: 0.0.0.0:7000
    HISTOLOOP_MONITOR_LISTEN: 0.0.0.0:9090
    HISTOLOOP_TLS_CERT: /run/secrets/tls.crt
    HISTOLOOP_TLS_KEY: /run/secrets/tls.key
    HISTOLOOP_TLS_CA: /run/secrets/ca.crt
    HISTOLOOP_DRAIN_S: "60"
    HISTOLOOP_THREADS:
    OTEL_EXPORTER_OTLP_ENDPOINT:
  worker: &worker
    <<: *common
    HISTOLOOP_WORKSPACE: /scratch/workspace
    HISTOLOOP_CACHE_GB:
    HISTOLOOP_S3_URL: https://minio:9000/histoloop
    HISTOLOOP_S3_ACCESS_KEY: &s3-access-key ${HISTOLOOP_S3_ACCESS_KEY:?run prepare.sh}
    HISTOLOOP_S3_SECRET_KEY: &s3-secret-key ${HISTOLOOP_S3_SECRET_KEY:?run prepare.sh}
    HISTOLOOP_WORKER_TOKEN: ${HISTOLOOP_WORKER_TOKEN:?run prepare.sh}
  orchestrator: &orchestrator
    <<: *worker
    HISTOLOOP_DATABASE_URL: postgresql://histoloop@postgresql:5432/histoloop?sslmode=verify-full&sslrootcert=/run/secrets/ca.crt
    PGPASSWORD: &database-password ${HISTOLOOP_DATABASE_PASSWORD:?run prepare.sh}
    # Under another name outside, or a client's HISTOLOOP_TOKEN in the shell would become the administrator's.
    HISTOLOOP_TOKEN: ${HISTOLOOP_ADMIN_TOKEN:?run prepare.sh}
    HISTOLOOP_GATEWAY_TOKEN: &gateway-token ${HISTOLOOP_GATEWAY_TOKEN:?run prepare.sh}
    HISTOLOOP_FEATURES_ADDRESS: grpcs://features:7000
    HISTOLOOP_INFERENCE_ADDRESS: grpcs://inference:7000
    HISTOLOOP_OUTLIERS_ADDRESS: grpcs://outliers:7000
    HISTOLOOP_GENERATIVE_ADDRESS: grpcs://generative:7000
    HISTOLOOP_CELLS_ADDRESS: grpcs://cells:7000
    HISTOLOOP_ROOTS: ${HISTOLOOP_ROOTS:-file:///slides}
    HISTOLOOP_OIDC_ISSUER:
    HISTOLOOP_OIDC_CLIENT_ID:
    HISTOLOOP_OIDC_NAME_CLAIM:
    HISTOLOOP_OIDC_GROUPS_CLAIM:

x-slides: &slides
  type: bind
  source: ${HISTOLOOP_SLIDES:?run prepare.sh}
  target: /slides
  read_only: true

x-migrated: &migrated
  migrate: {condition: service_completed_successfully}

services:
  migrate:
    <<: *service
    # Only one service builds each image, as builds of the same tag race.
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: {FLAVOUR: cpu, BASE: null, TORCH_CPU_INDEX: null}
    command: [migrate]
    restart: "no"
    healthcheck: {disable: true}
    environment: *orchestrator
    networks: [work, database]
    volumes:
      - /scratch
      - /tmp
      - *slides
    secrets:
      - {source: orchestrator.crt, target: tls.crt}
      - {source: orchestrator.key, target: tls.key}
      - ca.crt
    depends_on:
      minio: {condition: service_healthy}
      postgresql: {condition: service_healthy}

  orchestrator:
    <<: *service
    command: [serve, orchestrator]
    environment: *orchestrator
    ports: ["${HISTOLOOP_BIND:-127.0.0.1}:${HISTOLOOP_API_PORT:-7000}:7000"]
    networks: [front, work, database]
    volumes:
      - /scratch
      - /tmp
      - *slides
    secrets:
      - {source: orchestrator.crt, target: tls.crt}
      - {source: orchestrator.key, target: tls.key}
      - ca.crt
    depends_on: *migrated

  gateway:
    <<: *service
    command: [serve, gateway]
    environment:
      <<: *common
      HISTOLOOP_LISTEN: 0.0.0.0:8443
      HISTOLOOP_WORKSPACE: grpcs://orchestrator:7000
      HISTOLOOP_TOKEN: *gateway-token
      HISTOLOOP_PUBLIC_URL: ${HISTOLOOP_PUBLIC_URL:?run prepare.sh}
      HISTOLOOP_OIDC_ISSUER:
      HISTOLOOP_OIDC_CLIENT_ID:
      HISTOLOOP_OIDC_CLIENT_SECRET:
    ports: ["${HISTOLOOP_BIND:-127.0.0.1}:${HISTOLOOP_PAGE_PORT:-8443}:8443"]
    networks: [front]
    volumes:
      - /scratch
      - /tmp
    secrets:
      - {source: gateway.crt, target: tls.crt}
      - {source: gateway.key, target: tls.key}
      - ca.crt
    depends_on:
      orchestrator: {condition: service_healthy}

  features:
    <<: *service
    command: [serve, features]
    environment: *worker
    networks: [work]
    volumes:
      - /scratch
      - /tmp
      - *slides
    secrets:
      - {source: features.crt, target: tls.crt}
      - {source: features.key, target: tls.key}
      - ca.crt
    depends_on: *migrated

  inference:
    <<: *service
    command: [serve, inference]
    environment: *worker
    networks: [work]
    volumes:
      - /scratch
      - /tmp
    secrets:
      - {source: inference.crt, target: tls.crt}
      - {source: inference.key, target: tls.key}
      - ca.crt
    depends_on: *migrated

  outliers:
    <<: *service
    command: [serve, outliers]
    environment: *worker
    networks: [work]
    volumes:
      - /scratch
      - /tmp
    secrets:
      - {source: outliers.crt, target: tls.crt}
      - {source: outliers.key, target: tls.key}
      - ca.crt
    depends_on: *migrated

  generative:
    <<: *service
    command: [serve, generative]
    environment: *worker
    networks: [work]
    volumes:
      - /scratch
      - /tmp
    secrets:
      - {source: generative.crt, target: tls.crt}
      - {source: generative.key, target: tls.key}
      - ca.crt
    depends_on: *migrated

  cells:
    <<: *service
    command: [serve, cells]
    environment: *worker
    networks: [work]
    volumes:
      - /scratch
      - /tmp
    secrets:
      - {source: cells.crt, target: tls.crt}
      - {source: cells.key, target: tls.key}
      - ca.crt
    depends_on: *migrated

  minio:
    # It stays root, without capabilities, as root owns a new volume.
    <<: *confined
    image: ${HISTOLOOP_MINIO_IMAGE:-quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z}
    command: [server, /data, --address, ":9000", --certs-dir, /certs]
    environment:
      HOME: /tmp
      MINIO_ROOT_USER: *s3-access-key
      MINIO_ROOT_PASSWORD: *s3-secret-key
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    networks: [work]
    volumes: ["objects:/data"]
    tmpfs: [/tmp]
    secrets:
      - {source: minio.crt, target: /certs/public.crt}
      - {source: minio.key, target: /certs/private.key}
      - {source: ca.crt, target: /certs/CAs/ca.crt}
    healthcheck:
      test: [CMD, curl, -fsS, --noproxy, "*", --cacert, /certs/CAs/ca.crt, "https://minio:9000/minio/health/ready"]
      interval: 5s
      timeout: 5s
      start_period: 1m

  postgresql:
    <<: *confined
    image: ${HISTOLOOP_POSTGRESQL_IMAGE:-docker.io/library/postgres:17-bookworm}
    user: postgres
    # PostgreSQL refuses a key that others can read, and Compose cannot change a mounted file's mode.
    entrypoint: [sh, -c, 'install -m 600 /run/secrets/tls.key /tmp/tls.key && exec docker-entrypoint.sh "$$@"', sh]
    command:
      - postgres
      - --ssl=on
      - --ssl_cert_file=/run/secrets/tls.crt
      - --ssl_key_file=/tmp/tls.key
      - --hba_file=/etc/pg_hba.conf
    environment:
      POSTGRES_USER: histoloop
      POSTGRES_DB: histoloop
      POSTGRES_PASSWORD: *database-password
      PGDATA: /var/lib/postgresql/data/cluster
    networks: [database]
    volumes:
      - database:/var/lib/postgresql/data
      - ./pg_hba.conf:/etc/pg_hba.conf:ro
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    shm_size: 256m
    stop_grace_period: 60s
    secrets:
      - {source: postgresql.crt, target: tls.crt}
      - {source: postgresql.key, target: tls.key}
    healthcheck:
      # Over TCP, as the server that sets a new database up already answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=histoloop]
      interval: 5s
      timeout: 5s
      start_period: 2m

networks:
  front:
  work:
  database:
    internal: true

volumes:
  objects:
  database:

secrets:
  ca.crt: {file: certificates/ca.crt}
  orchestrator.crt: {file: certificates/orchestrator.crt}
  orchestrator.key: {file: certificates/orchestrator.key}
  gateway.crt: {file: certificates/gateway.crt}
  gateway.key: {file: certificates/gateway.key}
  features.crt: {file: certificates/features.crt}
  features.key: {file: certificates/features.key}
  inference.crt: {file: certificates/inference.crt}
  inference.key: {file: certificates/inference.key}
  outliers.crt: {file: certificates/outliers.crt}
  outliers.key: {file: certificates/outliers.key}
  generative.crt: {file: certificates/generative.crt}
  generative.key: {file: certificates/generative.key}
  cells.crt: {file: certificates/cells.crt}
  cells.key: {file: certificates/cells.key}
  minio.crt: {file: certificates/minio.crt}
  minio.key: {file: certificates/minio.key}
  postgresql.crt: {file: certificates/postgresql.crt}
  postgresql.key: {file: certificates/postgresql.key}
