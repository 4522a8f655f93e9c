# All other keys come from the table of known kinds.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
