apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .WorkloadName }}
spec:
  parallelism: 4
  completions: 4
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: example.test/train:1
          resources:
            requests: {cpu: 0.5, memory: 1Gi}
            limits: {nvidia.com/gpu: 1}
