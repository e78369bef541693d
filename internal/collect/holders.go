package collect

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect/defaults"
	"github.com/elbowroom/elbowroom/internal/collect/stream"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const notModelled = "it may affect scheduling, and is not modelled"

var (
	cronJobKind = batchv1.SchemeGroupVersion.WithKind("CronJob")
	scalerKind  = autoscalingv2.SchemeGroupVersion.WithKind("HorizontalPodAutoscaler")
)

// The groups, and the kinds of other groups, that have no bearing on where a pod can run.
var (
	harmlessGroups = []string{
		"rbac.authorization.k8s.io", "networking.k8s.io", "gateway.networking.k8s.io", "discovery.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io",
		"coordination.k8s.io", "certificates.k8s.io", "flowcontrol.apiserver.k8s.io", "cert-manager.io", "external-secrets.io", "networking.istio.io", "security.istio.io",
	}
	harmlessKinds = []string{"Secret", "ServiceAccount", "Endpoints", "PodTemplate", "SealedSecret", "ServiceMonitor", "PodMonitor", "PrometheusRule"}
)

// other takes an object of a manifest that no Inventory holds.
func (m *manifests) other(raw stream.Object) error {
	kind := raw.GroupVersionKind().GroupKind()
	if slices.Contains(harmlessGroups, kind.Group) || slices.Contains(harmlessKinds, kind.Kind) {
		return nil
	}
	var head metav1.PartialObjectMetadata
	if err := unmarshal(raw.JSON, &head); err != nil {
		return fmt.Errorf("%s: %w", describe(raw), err)
	}
	// Some tools' own files look like objects, and have no name.
	if isPassingHook(&head) || m.name(&head, raw.Kind) != nil {
		return nil //nolint:nilerr // see above
	}
	head.TypeMeta = raw.TypeMeta

	var err error
	switch kind {
	case scalerKind.GroupKind():
		scaler := &autoscalingv2.HorizontalPodAutoscaler{}
		if err = unmarshal(raw.JSON, scaler); err == nil && scaler.Spec.MaxReplicas < max(1, ptr.Deref(scaler.Spec.MinReplicas, 1)) {
			err = errors.New("it would be rejected: maxReplicas must be at least 1, and no less than minReplicas")
		}
		scaler.ObjectMeta, m.read.Scalers = head.ObjectMeta, append(m.read.Scalers, scaler)
	case cronJobKind.GroupKind():
		err = m.cronJob(raw, &head)
	default:
		m.custom(raw, &head)
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", describe(raw), err)
	}
	m.checkFields(raw)
	return nil
}

func (m *manifests) cronJob(raw stream.Object, head *metav1.PartialObjectMetadata) error {
	var cron batchv1.CronJob
	if err := unmarshal(raw.JSON, &cron); err != nil {
		return err
	}
	job := &cron.Spec.JobTemplate.Spec
	parallelism := ptr.Deref(job.Parallelism, 1)
	if ptr.Deref(cron.Spec.Suspend, false) {
		parallelism = 0
	}
	return m.hold(head, &job.Template, new(min(parallelism, ptr.Deref(job.Completions, parallelism))))
}

func (m *manifests) custom(raw stream.Object, head *metav1.PartialObjectMetadata) {
	before := len(m.read.Holders)
	if m.findTemplates(head, raw.JSON, 0); len(m.read.Holders) == before {
		m.gap(raw, notModelled)
	} else {
		m.gap(raw, "its pods were judged as if they started afresh, and not what its controller adds to them or how it replaces them")
	}
}

// findTemplates holds each member that is named like a pod template and reads as a valid one. The count is that of `replicas` beside it.
func (m *manifests) findTemplates(head *metav1.PartialObjectMetadata, value jsontext.Value, depth int) {
	const deepest = 8
	if depth > deepest || !bytes.Contains(value, []byte(`"containers"`)) {
		return
	}
	var (
		elements []jsontext.Value
		members  map[string]jsontext.Value
		count    *int32
	)
	// A value is a list, a mapping or neither, and only some mappings have a count.
	_, _ = json.Unmarshal(value, &elements, stream.Lenient), json.Unmarshal(value, &members, stream.Lenient)
	if json.Unmarshal(members["replicas"], &count) != nil {
		count = nil
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		var template corev1.PodTemplateSpec
		if !strings.HasSuffix(strings.ToLower(name), "template") || unmarshal(members[name], &template) != nil || m.hold(head, &template, count) != nil {
			elements = append(elements, members[name])
		}
	}
	for _, element := range elements {
		m.findTemplates(head, element, depth+1)
	}
}

// hold treats a template as it would a Job's.
func (m *manifests) hold(head *metav1.PartialObjectMetadata, template *corev1.PodTemplateSpec, count *int32) error {
	job := &batchv1.Job{ObjectMeta: *head.ObjectMeta.DeepCopy(), Spec: batchv1.JobSpec{Template: *template}}
	defaults.Apply(job)
	if err := validate(job); err != nil {
		return fmt.Errorf("it would be rejected: %w", err)
	}
	m.read.Written = append(m.read.Written, Written{Ref: v1alpha1.Reference{Kind: head.Kind, Namespace: head.Namespace, Name: head.Name}, Template: job.Spec.Template.DeepCopy()})
	Trim(job)
	m.read.Holders = append(m.read.Holders, snapshot.Holder{TypeMeta: head.TypeMeta, Meta: job.ObjectMeta, Template: job.Spec.Template, Count: count})
	return nil
}
