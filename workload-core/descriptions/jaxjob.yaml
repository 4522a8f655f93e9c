# All other keys come from the table of known kinds.
apiVersion: kubeflow.org/v1
kind: JAXJob
