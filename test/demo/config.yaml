mode: annotated
settleTime: 2s
daemonSets:
  namespaces: [default]
