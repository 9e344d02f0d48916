{{- if .Values.minio.enabled }}
{{- $it := list . "minio" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "histoloop.metadata" $it | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "histoloop.name" $it }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "histoloop.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "histoloop.selector" $it | nindent 8 }}
      annotations:
        {{- include "histoloop.tlsChecksum" $it | nindent 8 }}
    spec:
      {{- include "histoloop.podSettings" (append $it 1000) | nindent 6 }}
      containers:
        - name: minio
          image: {{ quote .Values.minio.image }}
          args: [server, /data, --address, ":9000", --certs-dir, /certs]
          resources: {{ toJson .Values.minio.resources }}
          {{- include "histoloop.confined" . | nindent 10 }}
          env:
            - {name: HOME, value: /tmp}
            - {name: MINIO_BROWSER, value: "off"}
            - {name: MINIO_UPDATE, value: "off"}
            - name: MINIO_ROOT_USER
              {{- include "histoloop.secret" (list . "s3-access-key") | nindent 14 }}
            - name: MINIO_ROOT_PASSWORD
              {{- include "histoloop.secret" (list . "s3-secret-key") | nindent 14 }}
          ports:
            - {name: service, containerPort: 9000}
          startupProbe:
            httpGet: {path: /minio/health/live, port: service, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /minio/health/ready, port: service, scheme: HTTPS}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /minio/health/live, port: service, scheme: HTTPS}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /certs, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        {{- include "histoloop.tlsVolume" $it | nindent 8 }}
        - {name: tmp, emptyDir: {}}
  {{- include "histoloop.claim" .Values.minio.storage | nindent 2 }}
{{- end }}
