package main

import (
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/install"
	"github.com/elbowroom/elbowroom/internal/report"
)

// uninstall is the chart's pre-delete hook.
func uninstall(ctx context.Context, cluster *rest.Config, release client.ObjectKey) error {
	// Karpenter's types add themselves to client-go's scheme.
	if err := v1alpha1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	live, err := client.New(cluster, client.Options{Scheme: scheme.Scheme})
	if err != nil {
		return err
	}
	if err := install.Uninstall(ctx, live, release, func(line string) { fmt.Println(report.Plain(line)) }); err != nil {
		return fmt.Errorf("the uninstall is incomplete, and can be run again: %w", err)
	}
	return nil
}
