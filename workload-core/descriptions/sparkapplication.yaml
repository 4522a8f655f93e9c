# All other keys come from the table of known kinds.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
