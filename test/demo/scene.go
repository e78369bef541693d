package main

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/lab"
)

const (
	namespace = "default"
	// What the manifests ask for.
	webReplicas, apiReplicas, nodes = 2, 4, 2
	// patience is for a slow machine. Nothing waits it out unless it has failed.
	patience = 3 * time.Minute
)

var (
	//go:embed workloads.yaml
	workloads string
	//go:embed daemonset.yaml
	daemonSet string
)

// breakCluster does nothing unusual: it deploys, adds a node, and adds a DaemonSet.
func (d *demo) breakCluster(ctx context.Context) error {
	heading("Breaking it in two ways")
	web, api, logs := d.pods.Track(namespace, "web"), d.pods.Track(namespace, "api"), d.pods.Track(namespace, "logs")
	until := func(what string, done func() bool) error {
		return lab.Wait(ctx, patience, what, func(context.Context) (bool, error) { return done(), d.pods.Err() })
	}

	fmt.Println("worker-1, with 4 CPUs, is the only node. Two Deployments fill it:")
	fmt.Println("  web  2 replicas that prefer separate nodes")
	fmt.Println("  api  4 replicas of 950m, under a budget with minAvailable: 4")
	if err := d.AddNode(ctx, lab.Node{Name: "worker-1"}); err != nil {
		return err
	}
	if err := d.Apply(ctx, workloads); err != nil {
		return err
	}
	if err := until("the replicas to start", func() bool { return web.Ready() == webReplicas && api.Ready() == apiReplicas }); err != nil {
		return err
	}

	fmt.Println("1. worker-2 joins. Kubernetes moves nothing, so both web replicas stay on worker-1.")
	if err := d.AddNode(ctx, lab.Node{Name: "worker-2", Zone: "zone-b"}); err != nil {
		return err
	}
	fmt.Println("2. The DaemonSet logs is added. It needs 500m, and worker-1 has 100m free.")
	if err := d.Apply(ctx, daemonSet); err != nil {
		return err
	}
	return until("the DaemonSet to start on worker-2", func() bool { return logs.Ready() == 1 && logs.Created() == nodes })
}

// drain empties worker-1 for good, which the budget of api would never allow.
func (d *demo) drain(ctx context.Context) error {
	heading("Draining a node under a budget that allows no eviction")
	fmt.Println("worker-3 joins, and the namespace gets elbowroom.dev/surge: \"true\".")
	if err := d.AddNode(ctx, lab.Node{Name: "worker-3"}); err != nil {
		return err
	}
	if _, err := d.Kubectl(ctx, "", "annotate", "namespace", namespace, v1alpha1.AnnotationSurge+"=true"); err != nil {
		return err
	}
	heading("$ elbowroom diagnose node/worker-1")
	if err := d.diagnose(ctx, exitClean, "node/worker-1"); err != nil {
		return err
	}
	heading("$ kubectl drain worker-1 --ignore-daemonsets")
	output, err := d.Kubectl(ctx, "", "drain", "worker-1", "--ignore-daemonsets", "--timeout", patience.String())
	fmt.Print(output)
	return err
}
