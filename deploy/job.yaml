# One scenario, split over four pods. docs/many-machines.md says how to fill it in.
apiVersion: batch/v1
kind: Job
metadata:
  name: spillway
spec:
  completionMode: Indexed
  # These two and the N of --shard must be equal: all shards run at once.
  completions: 4
  parallelism: 4
  # A shard that started again would miss the common start.
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: spillway
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: spillway
      containers:
        - name: spillway
          image: spillway:local # built from deploy/Dockerfile
          args:
            - run
            - /config/scenario.yaml
            - --url=$(URL)
            - --shard=auto/4
            - --start-at=$(START_AT)
            - --out=/runs/$(START_AT)/shard-{shard}
          env:
            - name: URL
              valueFrom:
                configMapKeyRef: {name: spillway, key: url}
            - name: START_AT
              valueFrom:
                configMapKeyRef: {name: spillway, key: start-at}
            - name: SPILLWAY_API_KEY
              valueFrom:
                secretKeyRef: {name: spillway, key: api-key, optional: true}
          resources:
            # No CPU limit: a throttled client sends late.
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: runs, mountPath: /runs}
      volumes:
        - name: config
          configMap: {name: spillway}
        - name: runs
          persistentVolumeClaim: {claimName: spillway-runs} # must be ReadWriteMany
