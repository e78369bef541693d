failurePolicy: Fail
matchConstraints:
  resourceRules:
    - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [daemonsets]}
matchConditions:
  - name: has-the-class
    expression: >-
      dyn(object.spec).?template.?spec.orValue(dyn(object.spec)).?priorityClassName.orValue("")
      in ["elbowroom-daemonset", "elbowroom-daemonset-preempting"]
validations:
  # A dry run, such as the controller's rehearsal, creates nothing.
  - expression: >-
      request.resource.resource != "pods" ||
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "DaemonSet") &&
      (request.?dryRun.orValue(false) ||
      request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:daemon-set-controller"])
    message: only Elbowroom gives out this PriorityClass, to the pods of DaemonSets in daemonSets.namespaces
    reason: Forbidden
  # One that is older than this policy can still be labelled and deleted.
  - expression: >-
      request.resource.resource != "daemonsets" ||
      oldObject != null && dyn(oldObject.spec).template == dyn(object.spec).template
    message: a template may not name this PriorityClass; Elbowroom gives it to the pods of DaemonSets in daemonSets.namespaces
    reason: Forbidden
