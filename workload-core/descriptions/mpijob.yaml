# All other keys come from the table of known kinds.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
