package collect

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var obj T
	if err := yaml.UnmarshalStrict([]byte(text), &obj); err != nil {
		t.Fatal(err)
	}
	return &obj
}

func TestTrimKeepsWhatSchedulingReads(t *testing.T) {
	const text = `
metadata:
  {name: p, generateName: p-, uid: u, resourceVersion: "3", generation: 2, finalizers: [f], labels: {a: b},
   deletionTimestamp: "2026-03-01T10:00:00Z", ownerReferences: [{name: rs}], annotations: {elbowroom.dev/repair: "true"}}
spec:
  initContainers: [{name: proxy, restartPolicy: Always}]
  containers: [{name: c, resources: {requests: {cpu: "1"}}, ports: [{containerPort: 80, hostPort: 80, hostIP: 10.0.0.1}]}]
  volumes: [{name: a, persistentVolumeClaim: {claimName: a}}, {name: b, gcePersistentDisk: {pdName: b}}]
  resources: {requests: {cpu: "2"}}
  overhead: {cpu: 100m}
  resourceClaims: [{name: gpu}]
  runtimeClassName: kata
  hostNetwork: true
  nodeName: a
  nodeSelector: {a: b}
  affinity: {podAntiAffinity: {}}
  tolerations: [{operator: Exists}]
  topologySpreadConstraints: [{maxSkew: 1}]
  schedulerName: other
  schedulingGates: [{name: g}]
  priority: 5
  priorityClassName: high
  preemptionPolicy: Never
  restartPolicy: Always
  readinessGates: [{conditionType: lb}]
  terminationGracePeriodSeconds: 5
status:
  phase: Running
  reason: r
  nominatedNodeName: a
  startTime: "2026-03-01T09:00:00Z"
  conditions: [{type: PodScheduled, message: m}, {type: Ready}, {type: DisruptionTarget}, {type: PodResizePending, reason: Infeasible}]
  containerStatuses: [{name: c, resources: {requests: {cpu: "2"}}}]
`
	pod := parse[corev1.Pod](t, text)
	Trim(pod)
	wantEqual(t, "the pod", pod, parse[corev1.Pod](t, text))

	pod.Status.ContainerStatuses[0].Resources.Requests[corev1.ResourceCPU] = quantity("1000m")
	Trim(pod)
	wantEqual(t, "the statuses once resized", pod.Status.ContainerStatuses, nil)
}

func TestTrimTwiceChangesNothing(t *testing.T) {
	inv := mustRead(t, testdata(t, "cluster.yaml")+testdata(t, "node-classes.yaml"))
	for _, k := range kinds {
		objects := k.get(inv)
		if len(objects) == 0 {
			t.Errorf("the fixture has no %s", k.Kind)
		}
		for _, obj := range objects {
			again := obj.DeepCopyObject().(object)
			Trim(again)
			wantEqual(t, k.Kind, again, obj)
		}
	}
}

func TestTrimGivesTemplatesTheirPodsRequests(t *testing.T) {
	set := parse[appsv1.DaemonSet](t, `spec: {template: {spec: {hostNetwork: true, containers: [{resources: {limits: {cpu: "1"}}, ports: [{containerPort: 80}]}]}}}`)
	Trim(set)
	wantEqual(t, "the container", &set.Spec.Template.Spec.Containers[0],
		parse[corev1.Container](t, `{resources: {limits: {cpu: "1"}, requests: {cpu: "1"}}, ports: [{containerPort: 80, hostPort: 80}]}`))
}

func TestDigestTellsWhetherARolloutStarts(t *testing.T) {
	const written = `
spec:
  template:
    spec:
      serviceAccount: web
      containers:
      - name: web
        image: registry.example:5000/web
        ports: [{containerPort: 80}]
        env: [{name: A, value: one}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
        resources: {limits: {cpu: 0.5, memory: 1073741824}}
        readinessProbe: {httpGet: {port: 80}}
        livenessProbe: {grpc: {port: 81}}
      volumes:
      - {name: a, configMap: {name: a}}
      - {name: b}
      - {name: c, hostPath: {path: /c}}
      - {name: d, projected: {sources: [{serviceAccountToken: {path: t}}]}}
`
	const stored = `
spec:
  template:
    metadata: {annotations: {kubectl.kubernetes.io/restartedAt: "2026-03-01T10:00:00Z"}}
    spec:
      serviceAccount: web
      serviceAccountName: web
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
      containers:
      - name: web
        image: registry.example:5000/web
        imagePullPolicy: Always
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        ports: [{containerPort: 80, protocol: TCP}]
        env: [{name: A, value: one}, {name: B, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}]
        resources: {limits: {cpu: 500m, memory: 1Gi}}
        readinessProbe: {httpGet: {port: 80, path: /, scheme: HTTP}, timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}
        livenessProbe: {grpc: {port: 81, service: ""}, timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}
      volumes:
      - {name: a, configMap: {name: a, defaultMode: 420}}
      - {name: b, emptyDir: {}}
      - {name: c, hostPath: {path: /c, type: ""}}
      - {name: d, projected: {defaultMode: 420, sources: [{serviceAccountToken: {path: t, expirationSeconds: 3600}}]}}
`
	digest := func(text string) string {
		deployment := parse[appsv1.Deployment](t, text)
		Trim(deployment)
		return deployment.Annotations[snapshot.AnnotationTemplateDigest]
	}
	live := digest(stored)
	wantEqual(t, "the manifest's digest", digest(written), live)
	wantEqual(t, "the digest under a copied annotation", digest("metadata: {annotations: {elbowroom.dev/template-digest: old}}"+written), live)
	for old, replacement := range map[string]string{
		"5000/web":      "5000/web:2",
		"value: one":    "value: two",
		"{limits:":      "{requests: {cpu: 0.5}, limits:",
		"  template:\n": "  template:\n    metadata: {annotations: {checksum/config: abc}}\n",
	} {
		if digest(strings.Replace(written, old, replacement, 1)) == live {
			t.Errorf("%q leaves the digest as it was", replacement)
		}
	}
}

func TestTrimKeepsTheSignsOfAPoolsToolAndOfKarpentersPolicy(t *testing.T) {
	pool := parse[karpv1.NodePool](t, `metadata: {managedFields: [{manager: karpenter}, {manager: Terraform, operation: Apply}]}`)
	Trim(pool)
	wantEqual(t, "the managers", pool.ManagedFields, []metav1.ManagedFieldsEntry{{Manager: "Terraform"}})
	for policy, want := range map[string]string{"Ignore": "true", "Respect": ""} {
		d := parse[appsv1.Deployment](t, `spec: {template: {spec: {containers: [{name: controller, env: [{name: PREFERENCE_POLICY, value: `+policy+`}]}]}}}`)
		Trim(d)
		wantEqual(t, "the mark of "+policy, d.Annotations[snapshot.AnnotationIgnoresPreferences], want)
	}
}
