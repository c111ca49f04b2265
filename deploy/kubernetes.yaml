# GLM-5.2 on one node of eight MI355X, with AMD's device plugin and the Dockerfile's `rocm` image.
#   kubectl create secret generic halfbyte --from-literal=api-key="$(openssl rand -hex 32)"
#   kubectl apply -f kubernetes.yaml
#
# NOT RUN ON A CLUSTER. It passes Kubernetes' schema, and its flags serve a toy model on the CPU.

apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: halfbyte-cache
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 600Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: halfbyte
spec:
  replicas: 1
  strategy:
    type: Recreate  # the old pod holds every GPU
  progressDeadlineSeconds: 7500
  selector:
    matchLabels: {app: halfbyte}
  template:
    metadata:
      labels: {app: halfbyte}
    spec:
      terminationGracePeriodSeconds: 80  # more than preStop and --shutdown-timeout together
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        supplementalGroups: [44, 109]  # yours: `getent group video render` on the node
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: halfbyte
          image: halfbyte:rocm  # as you have pushed it
          args:
            - serve
            - --model-path=amd/GLM-5.2-MXFP4
            - --device=hip
            - --tp=4
            - --dp=2
            - --kv-cache-dtype=fp8_e4m3
            - --host=0.0.0.0
            - --port=30000
            - --shutdown-timeout=60
          env:
            - name: HALFBYTE_API_KEY
              valueFrom:
                secretKeyRef: {name: halfbyte, key: api-key}
          ports:
            - {name: http, containerPort: 30000}
          resources:
            requests: {cpu: "16", memory: 64Gi}
            limits: {amd.com/gpu: 8}
          # The probes need no key. /health is 503 while the model loads, and /livez 200.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            failureThreshold: 720  # two hours, for the first download
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]  # until the Service has stopped sending requests here
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: temporary, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: cache
          persistentVolumeClaim: {claimName: halfbyte-cache}
        - name: temporary
          emptyDir: {}
        # For the GPU's runtime, and for MPI and RCCL under a launcher. A pod's own is 64 MB.
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 16Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: halfbyte
spec:
  selector: {app: halfbyte}
  ports:
    - {name: http, port: 80, targetPort: http}
