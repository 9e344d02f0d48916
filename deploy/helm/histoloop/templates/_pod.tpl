{{- define "histoloop.environment" -}}
{{- $root := first . -}}
{{- $name := last . -}}
{{- $values := $root.Values -}}
{{- $own := get $values $name -}}
{{- $plain := dict
  "HOME" "/scratch"
  "TMPDIR" "/tmp"
  "HISTOLOOP_LISTEN" (print "0.0.0.0:" (include "histoloop.port" .))
  "HISTOLOOP_MONITOR_LISTEN" "0.0.0.0:9090"
  "HISTOLOOP_TLS_CERT" "/etc/histoloop/tls.crt"
  "HISTOLOOP_TLS_KEY" "/etc/histoloop/tls.key"
  "HISTOLOOP_TLS_CA" "/etc/histoloop/ca.crt"
  "HISTOLOOP_DRAIN_S" (toString (int $values.drainSeconds))
  "OTEL_EXPORTER_OTLP_ENDPOINT" $values.otlpEndpoint
-}}
{{- $secret := dict -}}

{{- if eq $name "gateway" -}}
  {{- $_ := set $plain "HISTOLOOP_WORKSPACE" (printf "grpcs://%s:7000" (include "histoloop.host" (list $root "orchestrator"))) -}}
  {{- $_ = set $plain "HISTOLOOP_PUBLIC_URL" $values.publicUrl -}}
  {{- $_ = set $secret "HISTOLOOP_TOKEN" "gateway-token" -}}
  {{- if $values.oidc.existingSecret -}}
    {{- $_ = set $secret "HISTOLOOP_OIDC_CLIENT_SECRET" "oidc-client-secret" -}}
  {{- end -}}
{{- else -}}
  {{- $_ := set $plain "HISTOLOOP_WORKSPACE" "/scratch/workspace" -}}
  {{- $_ = set $plain "HISTOLOOP_CACHE_GB" (toString (int $values.cacheGb)) -}}
  {{- if $values.minio.enabled -}}
    {{- $_ = set $plain "HISTOLOOP_S3_URL" (printf "https://%s:9000/histoloop" (include "histoloop.host" (list $root "minio"))) -}}
  {{- else -}}
    {{- $_ = set $plain "HISTOLOOP_S3_URL" $values.externalS3.url -}}
    {{- $_ = set $plain "HISTOLOOP_S3_REGION" $values.externalS3.region -}}
  {{- end -}}
  {{- $_ = set $secret "HISTOLOOP_S3_ACCESS_KEY" "s3-access-key" -}}
  {{- $_ = set $secret "HISTOLOOP_S3_SECRET_KEY" "s3-secret-key" -}}
  {{- $_ = set $secret "HISTOLOOP_WORKER_TOKEN" "worker-token" -}}
{{- end -}}

{{- if has $name (list "orchestrator" "gateway") -}}
  {{- $_ := set $plain "HISTOLOOP_OIDC_ISSUER" $values.oidc.issuer -}}
  {{- $_ = set $plain "HISTOLOOP_OIDC_CLIENT_ID" $values.oidc.clientId -}}
{{- end -}}

{{- if eq $name "orchestrator" -}}
  {{- $database := $values.externalDatabase -}}
  {{- if $values.postgresql.enabled -}}
    {{- $database = dict "host" (include "histoloop.host" (list $root "postgresql")) "port" 5432 "name" "histoloop" "user" "histoloop" -}}
  {{- end -}}
  {{- $_ := set $plain "HISTOLOOP_DATABASE_URL" (printf
    "postgresql://%s@%s:%d/%s?sslmode=verify-full&sslrootcert=/etc/histoloop/ca.crt"
    (urlquery $database.user) $database.host (int $database.port) $database.name
  ) -}}
  {{- range include "histoloop.workers" $root | splitList " " -}}
    {{- $_ = set $plain (printf "HISTOLOOP_%s_ADDRESS" (upper .)) (printf "grpcs://%s:7000" (include "histoloop.host" (list $root .))) -}}
  {{- end -}}
  {{- $roots := $values.slides.roots -}}
  {{- range $values.slides.volumes -}}
    {{- $roots = append $roots (print "file://" .mountPath) -}}
  {{- end -}}
  {{- $_ = set $plain "HISTOLOOP_ROOTS" (join "," $roots) -}}
  {{- $_ = set $plain "HISTOLOOP_OIDC_NAME_CLAIM" $values.oidc.nameClaim -}}
  {{- $_ = set $plain "HISTOLOOP_OIDC_GROUPS_CLAIM" $values.oidc.groupsClaim -}}
  {{- $_ = set $secret "PGPASSWORD" "database-password" -}}
  {{- $_ = set $secret "HISTOLOOP_TOKEN" "admin-token" -}}
  {{- $_ = set $secret "HISTOLOOP_GATEWAY_TOKEN" "gateway-token" -}}
{{- end -}}

{{- if $own.gpus -}}
  {{- $_ := set $plain "HISTOLOOP_DEVICE" "cuda" -}}
{{- end -}}
{{- if include "histoloop.hasWeights" . -}}
  {{- $_ := set $plain "HISTOLOOP_WEIGHTS" "/weights" -}}
{{- end -}}

{{- range $variable, $_ := $values.extraEnv -}}
  {{- if or (get $plain $variable) (hasKey $secret $variable) (eq $variable "HISTOLOOP_THREADS") -}}
    {{- fail (printf "extraEnv cannot hold %s, which the chart sets." $variable) -}}
  {{- end -}}
{{- end -}}

- name: HISTOLOOP_THREADS
  {{- /* Without a limit, limits.cpu would give every core of the node. */}}
  valueFrom: {resourceFieldRef: {resource: {{ if ($own.resources.limits).cpu }}limits{{ else }}requests{{ end }}.cpu, divisor: "1"}}
{{- range $variable, $value := merge $plain $values.extraEnv }}
{{- if $value }}
- {name: {{ quote $variable }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- range $variable, $key := $secret }}
- name: {{ $variable }}
  {{- include "histoloop.secret" (list $root $key) | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "histoloop.hasWeights" -}}
{{- if and (first .).Values.weights.claimName (has (last .) (include "histoloop.downloaders" . | splitList " ")) }}true{{ end -}}
{{- end -}}

{{- define "histoloop.probes" -}}
startupProbe:
  httpGet: {path: /livez, port: monitor}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 150
readinessProbe:
  httpGet: {path: /readyz, port: monitor}
  periodSeconds: 5
  timeoutSeconds: 5
{{- /* Patient, as training can keep every core busy. */}}
livenessProbe:
  httpGet: {path: /livez, port: monitor}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
{{- end -}}

{{- define "histoloop.image" -}}
{{- $root := first . -}}
{{- $image := $root.Values.image -}}
{{- $own := get $root.Values (last .) -}}
{{- $resources := deepCopy $own.resources -}}
{{- $tag := $image.cpuTag | default (print $root.Chart.AppVersion "-cpu") -}}
{{- if $own.gpus -}}
{{- $tag = $image.gpuTag | default (print $root.Chart.AppVersion "-gpu") -}}
{{- $resources = merge $resources (dict "limits" (dict $root.Values.gpu.resource $own.gpus)) -}}
{{- end -}}
image: {{ printf "%s:%s" $image.repository $tag | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ toJson $resources }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "histoloop.confined" . }}
{{- end -}}

{{- define "histoloop.container" -}}
{{- $root := first . -}}
{{ include "histoloop.image" . }}
env:
  {{- include "histoloop.environment" . | nindent 2 }}
volumeMounts:
  - {name: tls, mountPath: /etc/histoloop, readOnly: true}
  - {name: scratch, mountPath: /scratch}
  - {name: tmp, mountPath: /tmp}
  {{- if include "histoloop.hasWeights" . }}
  - {name: weights, mountPath: /weights, readOnly: true}
  {{- end }}
  {{- if has (last .) (list "orchestrator" "features") }}
  {{- range $index, $volume := $root.Values.slides.volumes }}
  - {name: slides-{{ $index }}, mountPath: {{ $volume.mountPath }}, readOnly: true}
  {{- end }}
  {{- end }}
{{- end -}}

{{- define "histoloop.pod" -}}
{{- $root := first . -}}
{{- $name := last . -}}
metadata:
  labels:
    {{- include "histoloop.selector" . | nindent 4 }}
  annotations:
    {{- include "histoloop.tlsChecksum" . | nindent 4 }}
    prometheus.io/scrape: "true"
    prometheus.io/port: "9090"
    {{- /* The volumes are only caches, which would otherwise keep a node from being scaled away. */}}
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: scratch,tmp
spec:
  {{- include "histoloop.podSettings" (append . 10001) | nindent 2 }}
  terminationGracePeriodSeconds: {{ add $root.Values.drainSeconds 30 }}
  {{- if eq $name "orchestrator" }}
  initContainers:
    - name: migrate
      args: [migrate]
      {{- include "histoloop.container" . | nindent 6 }}
  {{- else }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "histoloop.selector" . | nindent 10 }}
  {{- end }}
  containers:
    - name: {{ $name }}
      args: [serve, {{ $name }}]
      {{- include "histoloop.container" . | nindent 6 }}
      ports:
        - {name: service, containerPort: {{ include "histoloop.port" . }}}
        - {name: monitor, containerPort: 9090}
      {{- include "histoloop.probes" . | nindent 6 }}
      {{- if ne $name "orchestrator" }}
      {{- /* Callers take a few seconds to learn that a replica is leaving. */}}
      lifecycle:
        preStop: {sleep: {seconds: 5}}
      {{- end }}
  volumes:
    {{- include "histoloop.tlsVolume" . | nindent 4 }}
    - {name: scratch, emptyDir: {}}
    - {name: tmp, emptyDir: {}}
    {{- if include "histoloop.hasWeights" . }}
    - name: weights
      persistentVolumeClaim: {claimName: {{ quote $root.Values.weights.claimName }}, readOnly: true}
    {{- end }}
    {{- if has $name (list "orchestrator" "features") }}
    {{- range $index, $volume := $root.Values.slides.volumes }}
    - name: slides-{{ $index }}
      persistentVolumeClaim: {claimName: {{ quote $volume.claimName }}, readOnly: true}
    {{- end }}
    {{- end }}
{{- end -}}
