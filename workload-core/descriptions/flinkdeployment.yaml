# All other keys come from the table of known kinds.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
