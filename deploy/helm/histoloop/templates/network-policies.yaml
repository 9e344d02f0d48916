{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $components := include "histoloop.components" . | splitList " " }}
{{- $workers := include "histoloop.workers" . | splitList " " }}

{{- /* Both ends of a flow are written from this one table, so that they cannot disagree. */}}
{{- $calls := dict "gateway" (list "orchestrator") "orchestrator" (concat $workers (list "minio" "postgresql")) }}
{{- if .Values.hospital.enabled }}
{{- $components = append $components "hospital" }}
{{- $_ := set $calls "hospital" (list "orchestrator") }}
{{- end }}
{{- range $workers }}
{{- $_ := set $calls . (list "minio") }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "histoloop.metadata" (list . "deny") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: histoloop
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  policyTypes: [Ingress, Egress]

{{- range $name := $components }}
{{- $it := list $ $name }}
{{- $callees := get $calls $name | default list }}
{{- $ports := list (dict "protocol" "TCP" "port" (include "histoloop.port" $it | int)) }}
{{- if eq $name "hospital" }}
  {{- $ports = list }}
  {{- range include "histoloop.hospitalPorts" $ | fromYaml }}
    {{- $ports = append $ports (dict "protocol" "TCP" "port" (int .)) }}
  {{- end }}
{{- end }}
{{- $ingress := list }}
{{- $egress := list }}

{{- range $other := $components }}
  {{- $peer := list (dict "podSelector" (dict "matchLabels" (include "histoloop.selector" (list $ $other) | fromYaml))) }}
  {{- if has $name (get $calls $other | default list) }}
    {{- $ingress = append $ingress (dict "from" $peer "ports" $ports) }}
  {{- end }}
  {{- if has $other $callees }}
    {{- $port := dict "protocol" "TCP" "port" (include "histoloop.port" (list $ $other) | int) }}
    {{- $egress = append $egress (dict "to" $peer "ports" (list $port)) }}
  {{- end }}
{{- end }}

{{- /* A rule with an empty list of peers would admit everyone. */}}
{{- with get (dict "orchestrator" $policy.ingress.api "gateway" $policy.ingress.page "hospital" $policy.ingress.hospital) $name }}
  {{- $ingress = append $ingress (dict "from" . "ports" $ports) }}
{{- end }}

{{- if hasKey $calls $name }}
  {{- with $policy.ingress.metrics }}
    {{- $ingress = append $ingress (dict "from" . "ports" (list (dict "protocol" "TCP" "port" 9090))) }}
  {{- end }}
  {{- $outside := dict
    "dns" true
    "s3" (and (has "minio" $callees) (not $.Values.minio.enabled))
    "database" (and (has "postgresql" $callees) (not $.Values.postgresql.enabled))
    "oidc" (and $.Values.oidc.issuer (has $name (list "orchestrator" "gateway")))
    "otlp" (and $.Values.otlpEndpoint (ne $name "hospital"))
    "hospital" (eq $name "hospital")
    "modelHub" (and (not $.Values.weights.claimName) (has $name (include "histoloop.downloaders" $ | splitList " ")))
  }}
  {{- range $destination, $needed := $outside }}
    {{- if $needed }}
      {{- $egress = concat $egress (get $policy.egress $destination) }}
    {{- end }}
  {{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "histoloop.metadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "histoloop.selector" $it | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with $ingress }}
  ingress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
