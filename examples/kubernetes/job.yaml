# Runs one sandbox for each index. All boot the same image, and write into the same memory.
# docs/kubernetes.md says what to change.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fan-out
data:
  config.toml: |
    cpus = 1
    ram = "1G"

    [memory]
    dir = "~/memory"
    remote = "s3://team-bucket/agents/fan-out"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: fan-out
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 4
  backoffLimitPerIndex: 2
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pod's own PID 1 then reaps orphaned processes.
      shareProcessNamespace: true
      # An evicted pod still saves and pushes its notes.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        supplementalGroups: [993] # the group of /dev/kvm on your nodes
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
            - { name: SANDBOX_CONFIG, value: /config }
          envFrom:
            - secretRef: { name: fan-out }
          resources:
            requests: { cpu: 1, memory: 1536Mi }
            limits: { devices.kubevirt.io/kvm: 1 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /home/sandbox }
            - { name: tmp, mountPath: /tmp }
            - { name: config, mountPath: /config }
      containers:
        - <<: *container
          name: run
          args:
            - run
            - --image=$(IMAGE)
            - --env=JOB_COMPLETION_INDEX
            - --
            - sh
            - -euc
            - sandbox memory note "Index $JOB_COMPLETION_INDEX is done"
      volumes:
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: config, configMap: { name: fan-out } }
