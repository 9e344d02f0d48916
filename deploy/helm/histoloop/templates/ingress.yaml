{{- if .Values.ingress.enabled }}
{{- $host := include "histoloop.publicHost" . }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "histoloop.metadata" (list . "gateway") | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "histoloop.name" (list . "gateway") }}
                port: {name: https}
{{- end }}
