package main

import (
	"errors"
	"fmt"

	"github.com/elbowroom/elbowroom/test/lab"
)

// readiness follows the workloads from before the controller starts.
type readiness struct{ web, api, logs *lab.Tracker }

// outcome is what the pod events showed, whatever the controller says of itself.
type outcome struct{ webNodes, logsNodes, fewestWeb, fewestAPI int }

func (r readiness) outcome() outcome {
	return outcome{webNodes: len(r.web.Nodes()), logsNodes: len(r.logs.Nodes()), fewestWeb: r.web.FewestReady(), fewestAPI: r.api.FewestReady()}
}

func (o outcome) String() string {
	return fmt.Sprintf("After the repairs web ran on %d of %d nodes, and logs on %d of %d.\nFewest Ready at any moment, the drain too: web %d of %d, api %d of %d.\n",
		o.webNodes, nodes, o.logsNodes, nodes, o.fewestWeb, webReplicas, o.fewestAPI, apiReplicas)
}

func (o outcome) check() error {
	switch {
	case o.fewestWeb < webReplicas || o.fewestAPI < apiReplicas:
		return errors.New("a workload had fewer Ready replicas than it asks for")
	case o.webNodes < nodes:
		return errors.New("the replicas of web still share a node")
	case o.logsNodes < nodes:
		return errors.New("the DaemonSet still misses a node")
	default:
		return nil
	}
}
