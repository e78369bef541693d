package install

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
)

// groupsKey holds the names, one a line. The chart reads it too.
const groupsKey = "groups"

// RecordGroups has a provider copy the names of its groups to a ConfigMap whenever it has listed them.
// An upgrade and an uninstall cannot ask the cloud what they would leave behind.
func RecordGroups(provider cloud.Provider, c client.Client, record client.ObjectKey) cloud.Provider {
	return &groupRecorder{Provider: provider, client: c, record: record}
}

type groupRecorder struct {
	cloud.Provider
	client client.Client
	record client.ObjectKey
}

func (r *groupRecorder) Groups(ctx context.Context) ([]cloud.Group, error) {
	groups, err := r.Provider.Groups(ctx)
	if err != nil {
		return nil, err
	}
	names := lists.Map(groups, func(group cloud.Group) string { return group.Name })
	slices.Sort(names)
	// It is sent each time, as someone may have emptied the record. The API server stores no patch that changes nothing.
	record := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.record.Namespace, Name: r.record.Name}}
	patch := client.MergeFrom(record.DeepCopy())
	record.Data = map[string]string{groupsKey: strings.Join(names, "\n")}
	if err := r.client.Patch(ctx, record, patch); err != nil {
		log.FromContext(ctx).Error(err, "recording the node groups", "ConfigMap", r.record)
	}
	return groups, nil
}

func recordedGroups(ctx context.Context, c client.Reader, key client.ObjectKey) ([]string, error) {
	if key.Name == "" {
		return nil, nil
	}
	var record corev1.ConfigMap
	err := c.Get(ctx, key, &record)
	return strings.Fields(record.Data[groupsKey]), client.IgnoreNotFound(err)
}
