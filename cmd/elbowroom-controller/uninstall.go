package main

import (
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/install"
	"github.com/elbowroom/elbowroom/internal/report"
)

// uninstall is the chart's hook, before an uninstall or a change to observe.
func uninstall(ctx context.Context, cluster *rest.Config, release client.ObjectKey, groupsConfigMap string) error {
	// Karpenter's types add themselves to client-go's scheme.
	if err := v1alpha1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	cluster.Wrap(apply.WithoutEvictionRetries)
	live, err := client.New(cluster, client.Options{Scheme: scheme.Scheme})
	if err != nil {
		return err
	}
	if err := install.Uninstall(ctx, live, release, groupsConfigMap, func(line string) { fmt.Println(report.Plain(line)) }); err != nil {
		return fmt.Errorf("the cleanup is incomplete, and can be run again: %w", err)
	}
	fmt.Println("nothing is left to undo")
	return nil
}
