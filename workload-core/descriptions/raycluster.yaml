# The pod sets come from the table of known kinds. A RayCluster never finishes.
apiVersion: ray.io/v1
kind: RayCluster
suspend: spec.suspend
active:
  any:
    - {field: status.state, in: [ready]}
    - {condition: RayClusterSuspending}
ready: {field: status.state, in: [ready]}
refuse:
  - when: {field: spec.enableInTreeAutoscaling}
    message: turn spec.enableInTreeAutoscaling off, since the autoscaler would add pods that have no quota
