{{- if not .Values.secrets.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "histoloop.name" (list . "secrets"))).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "histoloop.metadata" (list . "secrets") | nindent 2 }}
  annotations:
    {{- /* The volumes outlive the release, and the database in them remembers its password. */}}
    helm.sh/resource-policy: keep
data:
  {{- range list "admin-token" "gateway-token" "worker-token" "s3-access-key" "s3-secret-key" "database-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}

{{- $trusted := .Values.tls.caBundle }}
{{- if not .Values.tls.existingSecret }}
{{- include "histoloop.certify" . }}
{{- $trusted = print (get .certificates "ca.crt" | b64dec) $trusted }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "histoloop.metadata" (list . "tls") | nindent 2 }}
  annotations:
    {{- /* Clients have been given this authority. */}}
    helm.sh/resource-policy: keep
data:
  {{- toYaml .certificates | nindent 2 }}
{{- end }}

{{- if $trusted }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "histoloop.metadata" (list . "ca") | nindent 2 }}
data:
  ca.crt: {{ quote $trusted }}
{{- end }}
