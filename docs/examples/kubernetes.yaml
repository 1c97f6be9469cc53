# kubectl create secret generic sume --from-literal=SUME_API_KEY=…
# Needs native sidecars (Kubernetes 1.29). For more than one replica, share a store: see deploy.md.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: app
spec:
  serviceName: app
  replicas: 1
  selector:
    matchLabels: { app: app }
  template:
    metadata:
      labels: { app: app }
    spec:
      # The sidecar stops after the app: 30 s for the app, and then more than ONCE_SEND_TIMEOUT.
      terminationGracePeriodSeconds: 105
      securityContext:
        fsGroup: 1993
      containers:
        # Put your own app here. It finds the sidecar at http://127.0.0.1:7863.
        - name: app
          image: your-app:1
      initContainers:
        - name: sume-once
          image: sume-once:0.2.0
          restartPolicy: Always
          envFrom:
            - secretRef: { name: sume }
          volumeMounts:
            - { name: sume-once, mountPath: /data }
          # The kubelet's HTTP probes go to the pod's address, and the sidecar listens on loopback.
          startupProbe:
            exec:
              command: [
                deno,
                run,
                --cached-only,
                --allow-net,
                --allow-env,
                --allow-read=.env,
                main.ts,
                health,
              ]
            periodSeconds: 1
            timeoutSeconds: 10
            # The first start after an upgrade converts the store before it listens. If it is
            # killed, the conversion goes on at the next start.
            failureThreshold: 1800
          readinessProbe:
            exec:
              command: [
                deno,
                run,
                --cached-only,
                --allow-net,
                --allow-env,
                --allow-read=.env,
                main.ts,
                health,
              ]
            timeoutSeconds: 10
          # Not `health`, which fails while the store is away. A restart would not bring that back.
          livenessProbe:
            exec:
              command: [
                deno,
                eval,
                "await fetch(`http://127.0.0.1:${Deno.env.get('ONCE_PORT') ?? 7863}/healthz`)",
              ]
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            # The cap that docs/settings.md states.
            limits: { memory: 1Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
  volumeClaimTemplates:
    - metadata:
        name: sume-once
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
