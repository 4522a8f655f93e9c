# All other keys come from the table of known kinds.
apiVersion: ray.io/v1
kind: RayService
