# Serves E2B's SDKs at https://api.e2b.svc.cluster.local:49982.
# docs/kubernetes.md says what to change.
apiVersion: v1
kind: Service
metadata:
  name: api # the SDKs call api.DOMAIN
  namespace: e2b
spec:
  clusterIP: None
  selector: { app: sandbox-serve }
  ports:
    - { name: https, port: 49982 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: serve
  namespace: e2b
spec:
  serviceName: api
  # A server has its own key, CA and sandboxes, so two cannot share a Service.
  replicas: 1
  selector:
    matchLabels: { app: sandbox-serve }
  template:
    metadata:
      labels: { app: sandbox-serve }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pod's own PID 1 then reaps orphaned processes.
      shareProcessNamespace: true
      # The VMs end with the pod, so the server first writes their RAM to the volume.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        supplementalGroups: [993] # the group of /dev/kvm on your nodes
        fsGroup: 65532
        # Otherwise each start opens the server's private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # Takes the kernel and the blank disk with the image, so that the pod builds nothing.
        - &container
          name: pull
          image: registry.example.com/team/sandbox:v1
          args: [image, pull, $(IMAGE)]
          env:
            - { name: IMAGE, value: "registry.example.com/team/app-sandbox:v1" }
            - { name: SANDBOX_DRIVER, value: firecracker }
          resources:
            requests: { cpu: 1, memory: 9Gi }
            limits: { devices.kubevirt.io/kvm: 1 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /home/sandbox }
            - { name: tmp, mountPath: /tmp }
      containers:
        - <<: *container
          name: serve
          args:
            - serve
            - --listen=:49982
            - --domain=e2b.svc.cluster.local
            - --image=$(IMAGE)
            - --max=8
            - --ram=1G
            - --suspend-on-exit
          readinessProbe:
            httpGet: { path: /health, port: 49982 }
      volumes:
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
