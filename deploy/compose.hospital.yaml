# Add to compose.yaml to join a PACS and a LIS.
services:
  hospital:
    image: ${HISTOLOOP_IMAGE:-histoloop:cpu}
    pull_policy: never
    command: [hospital, run, /site/site.toml]
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    environment:
      HISTOLOOP_WORKSPACE: grpcs://orchestrator:7000
      HISTOLOOP_TOKEN: ${HISTOLOOP_HOSPITAL_TOKEN:?give the token of an admin of the projects in the site file}
      HISTOLOOP_TLS_CA: /run/secrets/ca.crt
      HISTOLOOP_MONITOR_LISTEN: 0.0.0.0:9090
      # For the site file's token_env and password_env. Each is passed on only if it is set.
      PACS_SECRET:
      FHIR_SECRET:
    ports:
      - ${HISTOLOOP_BIND:-127.0.0.1}:${HISTOLOOP_ORDERS_PORT:-2575}:2575
      - ${HISTOLOOP_BIND:-127.0.0.1}:${HISTOLOOP_RECEIVER_PORT:-11112}:11112
    networks: [front]
    volumes:
      - /scratch
      - /tmp
      - spool:/spool
      - type: bind
        source: ${HISTOLOOP_SITE:?name the folder that holds site.toml}
        target: /site
        read_only: true
    secrets: [ca.crt]
    healthcheck:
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
    depends_on:
      orchestrator: {condition: service_healthy}

volumes:
  spool:
