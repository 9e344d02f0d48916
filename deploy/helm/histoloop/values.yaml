# The only address at which the page answers. This one suits `kubectl port-forward`.
publicUrl: https://localhost:8443

image:
  # Where you pushed the images of deploy/Dockerfile.
  repository: histoloop
  # Empty means VERSION-cpu and VERSION-gpu.
  cpuTag: ""
  gpuTag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# There is always one orchestrator.
orchestrator:
  resources:
    requests: {cpu: 1, memory: 2Gi}
    limits: {memory: 8Gi}
  service: {type: ClusterIP, annotations: {}}
  nodeSelector: {}
  tolerations: []

# For the gateway and the workers:
# - `replicas` is ignored with autoscaling, whose `metrics`, if there are any, replace `cpuPercent`;
# - `maxUnavailable` is the disruption budget;
# - a pod uses as many threads as its CPU limit, or without one its request;
# - `gpus` is for each replica, and selects the gpu image.
gateway:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 4, cpuPercent: 75, metrics: []}
  maxUnavailable: 1
  nodeSelector: {}
  tolerations: []
  service: {type: ClusterIP, annotations: {}}
  # A kubernetes.io/tls Secret that browsers trust, for a page that is served without an Ingress.
  tlsSecret: ""

features:
  replicas: 1
  gpus: 0
  resources:
    requests: {cpu: 2, memory: 4Gi}
    limits: {memory: 8Gi}
  autoscaling: {enabled: false, minReplicas: 1, maxReplicas: 4, cpuPercent: 75, metrics: []}
  maxUnavailable: 1
  nodeSelector: {}
  tolerations: []

inference:
  replicas: 1
  gpus: 0
  resources:
    requests: {cpu: 2, memory: 2Gi}
    limits: {memory: 8Gi}
  autoscaling: {enabled: false, minReplicas: 1, maxReplicas: 4, cpuPercent: 75, metrics: []}
  maxUnavailable: 1
  nodeSelector: {}
  tolerations: []

outliers:
  replicas: 1
  gpus: 0
  resources:
    requests: {cpu: 1, memory: 2Gi}
    limits: {memory: 8Gi}
  autoscaling: {enabled: false, minReplicas: 1, maxReplicas: 4, cpuPercent: 75, metrics: []}
  maxUnavailable: 1
  nodeSelector: {}
  tolerations: []

generative:
  replicas: 1
  gpus: 0
  resources:
    requests: {cpu: 1, memory: 2Gi}
    limits: {memory: 8Gi}
  autoscaling: {enabled: false, minReplicas: 1, maxReplicas: 4, cpuPercent: 75, metrics: []}
  maxUnavailable: 1
  nodeSelector: {}
  tolerations: []

cells:
  replicas: 1
  gpus: 0
  resources:
    requests: {cpu: 2, memory: 2Gi}
    limits: {memory: 8Gi}
  autoscaling: {enabled: false, minReplicas: 1, maxReplicas: 4, cpuPercent: 75, metrics: []}
  maxUnavailable: 1
  nodeSelector: {}
  tolerations: []

# Joins a PACS and a LIS. There is always one. Restart its pod after changing either Secret.
hospital:
  enabled: false
  # A Secret with site.toml and any certificates that it names.
  siteSecret: ""
  # A Secret of environment variables: HISTOLOOP_TOKEN, an admin's in the site's projects, and any that site.toml names.
  envSecret: ""
  # Those of [orders] and [receiver] in site.toml, whose host must be 0.0.0.0. With receiver 0 there is no spool either.
  ports: {orders: 2575, receiver: 11112}
  # The receiver's spool, at /spool.
  storage: {size: 200Gi, className: ""}
  service: {type: ClusterIP, annotations: {}}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []

gpu:
  # Pods with GPUs tolerate the taint of the same name.
  resource: nvidia.com/gpu
  runtimeClassName: ""

# How long a stopping service may finish its calls.
drainSeconds: 60
# The cache of the orchestrator and of each worker, on its node's disk.
cacheGb: 20
# A collector of traces that speaks OTLP over HTTP.
otlpEndpoint: ""
# For every histoloop container, such as HTTPS_PROXY.
extraEnv: {}
clusterDomain: cluster.local

slides:
  # s3://bucket/prefix URIs that users may add slides from.
  roots: []
  # Each is {claimName, mountPath}, is mounted read-only, and is a root too.
  volumes: []
  # Groups that may read those volumes. The services run as user 10001.
  supplementalGroups: []

weights:
  # A volume that holds what `histoloop bundle` made. With it, no pod may reach the model hub.
  claimName: ""

oidc:
  issuer: ""
  clientId: ""
  nameClaim: ""
  groupsClaim: ""
  # A Secret with the key oidc-client-secret. A public client has none.
  existingSecret: ""

# Secrets and certificates are generated once, and read back from the cluster on an upgrade. Tools that only render
# the chart (`helm template`, Argo CD) cannot read them back, so give those both existing Secrets.
secrets:
  # A Secret with admin-token, gateway-token and worker-token (32 characters or more each), and for the bundled
  # stores s3-access-key, s3-secret-key and database-password.
  existingSecret: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for *.NAMESPACE.svc.CLUSTER_DOMAIN and the public names.
  existingSecret: ""
  # PEM of the authorities behind external S3, PostgreSQL and OIDC. They are added to the generated authority, but
  # replace the ca.crt of an existing Secret.
  caBundle: ""
  # Names and IPv4 addresses by which clients reach the API from outside the cluster.
  apiHosts: []
  days: 3650

minio:
  enabled: true
  image: quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z
  storage: {size: 200Gi, className: ""}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []

# Used when minio.enabled is false.
externalS3:
  # https://HOST[:PORT]/BUCKET
  url: ""
  region: us-east-1
  # A Secret with s3-access-key and s3-secret-key.
  existingSecret: ""

postgresql:
  enabled: true
  image: docker.io/library/postgres:17-bookworm
  storage: {size: 20Gi, className: ""}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []

# Used when postgresql.enabled is false. Its certificate is always checked: see tls.caBundle.
externalDatabase:
  host: ""
  port: 5432
  name: histoloop
  user: histoloop
  # A Secret with database-password.
  existingSecret: ""

# For the page, at the host of publicUrl. The controller must keep the Host header and speak HTTPS to the gateway.
ingress:
  enabled: false
  className: ""
  tlsSecret: ""
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS

networkPolicy:
  enabled: true
  # NetworkPolicy peers. Empty means nobody, though `kubectl port-forward` still works.
  ingress:
    api: []
    page: []
    metrics: []
    # The LIS and the scanners.
    hospital: []
  # NetworkPolicy egress rules. Each applies only while its feature is on, and only to the pods that use it.
  egress:
    dns:
      - to:
          - namespaceSelector:
              matchLabels: {kubernetes.io/metadata.name: kube-system}
        ports:
          - {port: 53, protocol: UDP}
          - {port: 53, protocol: TCP}
    s3: []
    database: []
    oidc: []
    otlp: []
    # The PACS, the LIS and the FHIR server.
    hospital: []
    # A policy cannot name a host, so this is HTTPS to any public address.
    modelHub:
      - to:
          - ipBlock:
              cidr: 0.0.0.0/0
              except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        ports:
          - {port: 443, protocol: TCP}
