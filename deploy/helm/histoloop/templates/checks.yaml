{{- /* Values that would install and then not work. They are here, not in the schema, for the sake of the messages. */}}
{{- with .Values }}
{{- if not (or .minio.enabled (and .externalS3.url .externalS3.existingSecret)) }}
{{- fail "Without MinIO, set externalS3.url and externalS3.existingSecret." }}
{{- end }}
{{- if and .minio.enabled .externalS3.url }}
{{- fail "To use externalS3, set minio.enabled to false." }}
{{- end }}
{{- if not (or .postgresql.enabled (and .externalDatabase.host .externalDatabase.existingSecret)) }}
{{- fail "Without PostgreSQL, set externalDatabase.host and externalDatabase.existingSecret." }}
{{- end }}
{{- if and .postgresql.enabled .externalDatabase.host }}
{{- fail "To use externalDatabase, set postgresql.enabled to false." }}
{{- end }}
{{- if not (or .postgresql.enabled .tls.caBundle .tls.existingSecret) }}
{{- fail "Set tls.caBundle to the authority that signed the external database's certificate." }}
{{- end }}
{{- if ne (empty .oidc.issuer) (empty .oidc.clientId) }}
{{- fail "Set oidc.issuer and oidc.clientId together." }}
{{- end }}
{{- if and .ingress.enabled (regexMatch "^(localhost|[0-9.]+)$" (include "histoloop.publicHost" $)) }}
{{- fail "An Ingress needs a publicUrl with the page's host name." }}
{{- end }}
{{- if and .hospital.enabled (not (and .hospital.siteSecret .hospital.envSecret)) }}
{{- fail "For the hospital service, set hospital.siteSecret and hospital.envSecret." }}
{{- end }}
{{- if ne 3 (list (int .hospital.ports.orders) (int .hospital.ports.receiver) 9090 | uniq | len) }}
{{- fail "Give hospital.ports two different numbers, other than the metrics' 9090." }}
{{- end }}

{{- if .networkPolicy.enabled }}
{{- $needed := dict
  "egress.s3" (not .minio.enabled)
  "egress.database" (not .postgresql.enabled)
  "egress.oidc" .oidc.issuer
  "egress.otlp" .otlpEndpoint
  "egress.hospital" .hospital.enabled
  "ingress.hospital" .hospital.enabled
  "ingress.api" (ne .orchestrator.service.type "ClusterIP")
  "ingress.page" (or .ingress.enabled (ne .gateway.service.type "ClusterIP"))
}}
{{- range $path, $on := $needed }}
{{- $parts := splitList "." $path }}
{{- if and $on (not (index $.Values.networkPolicy (first $parts) (last $parts))) }}
{{- fail (printf "Set networkPolicy.%s, or the network policies would block what these values turn on." $path) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
