package main

import (
	"context"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/metrics"
	"github.com/elbowroom/elbowroom/providers/aws"
	"github.com/elbowroom/elbowroom/providers/azure"
)

// cloudFor gives nil where no cloud is configured, so that no credentials are looked for.
func cloudFor(ctx context.Context, capacity v1alpha1.CapacityConfiguration) (cloud.Provider, error) {
	switch {
	case capacity.AWS != nil:
		return aws.New(ctx, capacity, metrics.ObserveCloudCall)
	case capacity.Azure != nil:
		return azure.New(ctx, capacity, metrics.ObserveCloudCall)
	default:
		return nil, nil
	}
}
