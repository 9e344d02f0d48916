{{- if .Values.postgresql.enabled }}
{{- $it := list . "postgresql" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "histoloop.metadata" $it | nindent 2 }}
data:
  {{- /* The image's own rules would also accept a connection without TLS. */}}
  pg_hba.conf: |
    local   all all     trust
    hostssl all all all scram-sha-256
---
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
      {{- include "histoloop.podSettings" (append $it 999) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: postgresql
          image: {{ quote .Values.postgresql.image }}
          args:
            - postgres
            - --ssl=on
            - --ssl_cert_file=/certs/tls.crt
            - --ssl_key_file=/certs/tls.key
            - --hba_file=/rules/pg_hba.conf
          resources: {{ toJson .Values.postgresql.resources }}
          {{- include "histoloop.confined" . | nindent 10 }}
          env:
            - {name: POSTGRES_USER, value: histoloop}
            - {name: POSTGRES_DB, value: histoloop}
            {{- /* PostgreSQL must own its folder, and root owns the volume's. */}}
            - {name: PGDATA, value: /var/lib/postgresql/data/cluster}
            - name: POSTGRES_PASSWORD
              {{- include "histoloop.secret" (list . "database-password") | nindent 14 }}
          ports:
            - {name: service, containerPort: 5432}
          {{- /* Over TCP, as the server that sets a new database up already answers on the socket. */}}
          {{- $ready := "{command: [pg_isready, --host=127.0.0.1, --username=histoloop]}" }}
          startupProbe:
            exec: {{ $ready }}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          readinessProbe:
            exec: {{ $ready }}
            timeoutSeconds: 5
          livenessProbe:
            exec: {{ $ready }}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: tls, mountPath: /certs, readOnly: true}
            - {name: rules, mountPath: /rules, readOnly: true}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: shm, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        {{- include "histoloop.tlsVolume" $it | nindent 8 }}
        - {name: rules, configMap: {name: {{ include "histoloop.name" $it }}}}
        - {name: socket, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
        - {name: tmp, emptyDir: {}}
  {{- include "histoloop.claim" .Values.postgresql.storage | nindent 2 }}
{{- end }}
